/* SPDX-License-Identifier: MIT */
/*
 * The agent's side of watching. It keeps the host monitor running in a worker, passes its alarms to
 * the hub and to each job's timeout recorder, and sends each timeout capture until the hub has
 * acknowledged it.
 */
#pragma once

#include "node/agent/workers/pool.h"
#include "node/watch/spool.h"

struct watch_client;

struct watch_client_events {
	/* Send a message about a job of @uid. Return: 0, or an errno if no hub may hear it now. */
	int (*tell)(void *context, uint32_t uid, enum message_kind kind, const void *body);
	int64_t (*clock_offset_ns)(void *context);
	void (*found_job)(void *context);
};

struct watch_client_config {
	const struct watch_order *order; /* is copied */
	const char *host_name;
	const char *spool_folder; /* or NULL */
	uint32_t uid;		  /* whose jobs to watch; or ANY_USER */
	bool logs;
	const struct watch_client_events *events;
	void *context;
};

int watch_client_create(struct pool *pool, const struct watch_client_config *config,
			struct error *err, struct watch_client **ret);
void watch_client_close(struct watch_client *client);

/** Tell a hub that has just been reached what it has missed. */
void watch_client_greet(struct watch_client *client);

/** Take a MESSAGE_TIMEOUT_NOTICE or a MESSAGE_TIMEOUT_ACK from a hub that may see the jobs of @uid.
 */
void watch_client_receive(struct watch_client *client, uint32_t uid, enum message_kind kind,
			  const union message_body *body);

/** True if no worker has kept watch for half a minute. */
bool watch_client_is_failing(const struct watch_client *client);
