/* SPDX-License-Identifier: MIT */
/*
 * The connections that have not shown the token. Each has a few seconds in all, and the oldest
 * makes room for a new one, so that neither slow clients nor many can keep anybody out.
 */
#pragma once

#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "base/cleanup.h"

#define NEWCOMERS_MAX 1024 /* after so many newer connections, one is closed */
#define NEWCOMER_MAX_S 10  /* to show the token; then it is closed */

struct newcomers;

/** They get at most half of @descriptor_limit. Return: NULL without memory. */
struct newcomers *newcomers_create(struct evconnlistener *listener, size_t descriptor_limit);
void newcomers_destroy(struct newcomers *newcomers);
DEFINE_CLEANUP(struct newcomers, newcomers_destroy)

/** Call it as evhttp asks for a connection's bufferevent, which has no descriptor yet. */
void newcomers_add(struct newcomers *newcomers, struct bufferevent *connection);

/** Let @connection stay. */
void newcomers_admit(struct newcomers *newcomers, struct bufferevent *connection);
