/* SPDX-License-Identifier: MIT */
/* One capture, as an agent takes part in it: find the processes, keep the schedule, send changes.
 */
#pragma once

#include "node/agent/workers/pool.h"

struct capture_session;

struct capture_session_events {
	/* Return: 0, or a negative errno, which ends the session: changes must not go missing. */
	int (*send)(void *context, enum message_kind kind, const void *body);
	/* It has failed or passed its deadline, and is to be closed. */
	void (*ended)(void *context);
};

/** @order is copied, and its schedule is valid. The two times are as in struct host. */
int capture_session_create(struct pool *pool, const struct capture_order *order,
			   int64_t clock_offset_ns, int64_t clock_set_ns,
			   const struct capture_session_events *events, void *context,
			   struct capture_session **ret);
void capture_session_close(struct capture_session *session);

/** Send the stacks and member lists that the hub asks for. */
void capture_session_fetch(struct capture_session *session, const struct fetch *fetch);
