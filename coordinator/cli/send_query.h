/* SPDX-License-Identifier: MIT */
/*
 * How a command gets its answer: from the coordinator, from agents that --via starts, or from a
 * private agent on this host.
 */
#pragma once

#include "coordinator/hub/requests/query_result.h"
#include "coordinator/via/via.h"
#include "protocol/socket.h"

/** Starts zeroed. */
struct route {
	const char *coordinator;
	const char *key_path;
	const char *host;
	bool is_local;
	struct via_options via;
};

/* clang-format off */
/** Rows for a command's flags. */
#define OPTIONS_COORDINATOR(route) \
	{ "coordinator", 0, "ADDRESS", "Ask the cluster's coordinator, at tcp://HOST:PORT or " \
	  "ipc://PATH", socket_flag_address, &(route).coordinator, "HANGDX_COORDINATOR" }, \
	{ "key", 0, "FILE", "Your key for the coordinator (default: ~/.config/hangdx/key)", \
	  flag_text, &(route).key_path, "HANGDX_KEY" }
/* The last of a command's common flags, then the groups for other hosts. The last group is open. */
#define OPTIONS_ROUTE(route) \
	OPTION_VIA((route).via), \
	OPTIONS_VIA_DETAILS((route).via), \
	FLAG_HEADING("Reaching hosts"), \
	OPTIONS_COORDINATOR(route), \
	{ "local", 0, NULL, "Look only at this host, even if HANGDX_COORDINATOR or HANGDX_VIA is " \
	  "set", flag_switch, &(route).is_local, NULL }
#define OPTION_HOST(route, help) \
	{ "host", 0, "NAME", help, flag_text, &(route).host, NULL }
/* clang-format on */

/** Settle which way to go, where flags and variables differ. Return: 0 or EXIT_CODE_USAGE. */
int route_check(const char *command, struct route *route);

/**
 * Put @query and wait, with a progress line if standard error is a terminal. It forks, so call it
 * while the process has one thread. A capture with a window comes with its verdict, unless
 * @ret->text says that the report which @query->text asks for has been printed.
 *
 * Return: 0, or the code in @ret->error. Either way, @ret needs query_result_deinit().
 */
int send_query(struct route *route, const struct query *query, struct query_result *ret);
