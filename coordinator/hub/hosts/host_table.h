/* SPDX-License-Identifier: MIT */
/* The hosts that a hub knows: whose agents answer, which have been lost, and what runs on each. */
#pragma once

#include <uthash.h>

#include "protocol/message.h"

#define NODE_TROUBLE_MAX 448

/**
 * The connection to one agent. Its transport embeds it, and calls host_table_disconnect() before
 * freeing it.
 */
struct agent_connection {
	/* Return: 0, -EAGAIN if the queue is full, or another errno if the connection is gone. */
	int (*send)(struct agent_connection *connection, const void *bytes, size_t size);
	struct node *node; /* NULL until it has said hello */

	/* If this is not NULL, the agent was started for one of these hosts. */
	struct node **candidates;
	uint32_t candidate_count;
};

enum node_state {
	NODE_EXPECTED, /* its agent is being started */
	NODE_UP,
	NODE_LOST,
};

#define NODE_ENDED_JOBS_MAX 4 /* a host's Xid errors are not read for further ones */
/* For so long, a host is asked about a job that it no longer runs. */
#define NODE_ENDED_JOB_S 3600

struct node {
	char *name;
	char *version;
	char *trouble; /* unless it is up: why not */
	enum node_state state;
	/* Its agent has left, or an operator has said so. Only reports on its jobs still name it.
	 */
	bool has_left;
	bool fails_to_watch;
	struct agent_connection *connection; /* a lost node keeps it while the connection lasts */
	uint32_t generation; /* changes whenever what was asked of it will not be answered */
	uint32_t pins;	     /* it is not forgotten while someone holds one */
	uint64_t instance;
	int64_t clock_offset_ns;

	/* On the monotonic clock. */
	int64_t heard_ns;
	int64_t patience_ns;   /* of silence */
	int64_t challenged_ns; /* when another agent claimed its name; or 0 */

	/* An encoded struct hello: decoded, the lists of a large cluster take many times the room.
	 */
	void *jobs;
	size_t jobs_size; /* 0 if it has never said */
	uint32_t job_count;
	struct ended_job {
		uint64_t key; /* of its name and user; or 0 */
		int64_t ended_ns;
	} ended_jobs[NODE_ENDED_JOBS_MAX]; /* the latest first */

	UT_hash_handle hh;
	char *stem; /* its name without case or domain; NULL if another node has that already */
	bool shares_stem;
	UT_hash_handle by_stem;
};

struct host_table {
	struct node *nodes;
	struct node *stems;
	uint32_t expected_count;
	bool is_service; /* it logs, and hosts come and go */
	msgpack_sbuffer out;
};

#define for_each_node(node, host_table) \
	for (struct node *node = (host_table)->nodes; node; node = node->hh.next)

void host_table_deinit(struct host_table *host_table);

/** True if @node has lately run ranks of @job, and runs none now. */
bool node_has_lost_job(const struct node *node, const struct job *job);

/** By its name, or else with other case, or with or without its domain. NULL if there is none. */
struct node *host_table_find(const struct host_table *host_table, const char *name);

/** Add a host whose agent is being started. Return: NULL if out of memory or it is there already.
 */
struct node *host_table_expect(struct host_table *host_table, const char *name);

/** Ask whoever is at @connection to say hello. */
void host_table_greet(struct host_table *host_table, struct agent_connection *connection);

/** Take a hello in protocol @version, and answer it. Return: 0, or why it was not taken whole. */
int host_table_hello(struct host_table *host_table, struct agent_connection *connection,
		     const struct hello *hello, uint8_t version, struct error *err);

/** Turn a hello down. */
void host_table_refuse(struct host_table *host_table, struct agent_connection *connection,
		       const struct hello *hello, const char *why);

/** Return: 0, or as link->send(). If the connection is gone, the node is lost. */
int host_table_send(struct host_table *host_table, struct node *node,
		    const msgpack_sbuffer *message);

void host_table_set_trouble(struct node *node, const char *why);
void host_table_lose(struct host_table *host_table, struct node *node, const char *why);
void host_table_disconnect(struct host_table *host_table, struct agent_connection *connection,
			   const char *why);

/** Stop listing the host @name, which has been lost. Return: 0, -ENOENT, or -EBUSY if it is up. */
int host_table_forget(struct host_table *host_table, const char *name, struct error *err);

/** Lose the silent, not counting @excused_ns in which we did not listen, and forget the long lost.
 */
void host_table_tick(struct host_table *host_table, int64_t excused_ns);

/** What @node last announced, decoded into @arena. */
struct hello host_table_jobs(const struct node *node, struct arena *arena);
