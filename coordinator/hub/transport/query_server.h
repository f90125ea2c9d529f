/* SPDX-License-Identifier: MIT */
/*
 * Where the coordinator takes queries from commands. Those that want the same thing at the same
 * time share one request to the agents. Each gets progress while it waits, then the answer in
 * parts.
 */
#pragma once

#include "coordinator/hub/transport/listener.h"

struct query_server;

int query_server_create(struct hub *hub, struct query_server **ret);

/** Close the listener first. Accepts NULL. */
void query_server_close(struct query_server *server);

/** For the listener's `asked` and `gone` events. A peer has one query at a time. */
void query_server_take(struct query_server *server, struct peer *peer, const struct rights *rights,
		       const struct message *message);
void query_server_forget(struct query_server *server, struct peer *peer);
