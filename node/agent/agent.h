/* SPDX-License-Identifier: MIT */
/*
 * The agent's side of the conversation with a hub, over any transport. Its event loop never reads a
 * job's process: workers do.
 */
#pragma once

#include "node/agent/workers/pool.h"

struct agent;

struct agent_config {
	const char *name;  /* of the host */
	uint64_t instance; /* random */
	bool is_service;   /* keeps its jobs announced, and logs */
	bool allows_ptrace;
	bool avoids_probes;
	bool omits_job_text; /* whatever a hub asks */

	/* Return: 0 or a negative errno. */
	int (*send)(void *context, const void *bytes, size_t size);
	/* The hub has not answered for several heartbeats. This repeats until it does. */
	void (*silent)(void *context);
	void *context;
};

int agent_create(struct pool *pool, const struct agent_config *config, struct agent **ret);
void agent_close(struct agent *agent);

/** Watch the jobs of @uid, or of ANY_USER, from now on. @spool_folder may be NULL. */
int agent_watch(struct agent *agent, const struct watch_order *order, uint32_t uid,
		const char *spool_folder, struct error *err);

bool agent_is_watching(const struct agent *agent);

/** Speak first, on a transport where the hub cannot know that we are there. */
void agent_greet(struct agent *agent);

/** Take untrusted bytes from a hub that may see the processes of @uid, or of ANY_USER. */
void agent_receive(struct agent *agent, uint32_t uid, const void *bytes, size_t size);

/** Tell the hub that the agent is being shut down, and run the loop until it knows, or for 1 s. */
void agent_leave(struct agent *agent);
