/* SPDX-License-Identifier: MIT */
/* A query to the coordinator's hub, from a command. It is asked again if the coordinator restarts.
 */
#pragma once

#include "coordinator/hub/hub.h"

struct query_client;

/** Show the report that @query->text asked for, ahead of the answer. Return: 0 or an errno. */
typedef int (*query_client_text_callback)(void *context, const struct verdict_text *text,
					  struct error *err);

/**
 * As hub_ask(), except that the answer has no verdict, and that the client has to be closed, after
 * the callback has returned. @address, @key_path (or NULL) and @query must outlive it.
 */
int query_client_create(uv_loop_t *loop, const char *address, const char *key_path,
			const struct query *query, hub_callback callback,
			query_client_text_callback show_text, void *context, struct error *err,
			struct query_client **ret);
void query_client_close(struct query_client *client);

struct progress query_client_progress(const struct query_client *client);
