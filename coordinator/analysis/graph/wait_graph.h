/* SPDX-License-Identifier: MIT */
/*
 * Stage 5: who waits for whom.
 *
 * A waiting rank points to a wait node, and a wait node to the ranks that it cannot end without.
 * With wait nodes in between, the graph grows with the job and not with its square.
 */
#pragma once

#include "coordinator/analysis/graph/digraph.h"
#include "coordinator/analysis/state/states.h"

/* How many members are looked at, for each rank. Wait nodes past that are left unexplained. */
#define WAIT_GRAPH_EFFORT_PER_RANK 64

enum wait_node_kind {
	NODE_COLLECTIVE, /* a recorded one */
	NODE_TRANSFER,	 /* with a known peer */
	NODE_LOCK,
	NODE_CALL, /* known by its frames alone */
};

/** One wait, shared by the ranks in it. */
struct wait_node {
	uint32_t rank; /* the lowest that waits in it */
	uint32_t waiter_count;
	uint32_t begun_count;  /* of those, the ones whose GPU is known to be inside it */
	uint32_t member_count; /* of a collective's group */
	uint8_t missing_count; /* of a transfer: its first targets, that are not at the other end */
	uint8_t kind;	       /* enum wait_node_kind */
	bool is_guess;	       /* it points to all ranks that might be what it waits for */
	bool is_ordered; /* it points to a rank that has issued it, and is stuck in earlier work */
	bool finished_by_peers; /* it points nowhere, and other members have finished it */
	bool is_passed;	   /* the GPU of some member is in it, and has gone on to a later one too */
	bool is_full;	   /* it points nowhere, and every member is in it */
	bool may_be_stuck; /* it points to ranks, and yet it may lack none of them */
	bool is_batch;	   /* it points to every peer, though some of its transfers may be done */
	bool is_at_stopped_link;   /* for one of the ranks in it */
	bool same_wait_throughout; /* some rank was in it throughout */
};

struct wait_graph {
	const struct rank_table *table;
	const struct rank_state *states;
	const struct operations *operations;
	struct digraph graph; /* the ranks are its first nodes, and the wait nodes the rest */
	struct components components;
	struct wait_node *nodes;
	uint32_t node_count;
	uint32_t waiter_count; /* ranks that wait for others */
	uint32_t moved_count;
	bool all_await_commands; /* every rank was seen, and waits for a process that is no rank */
	uint32_t *awaited_in; /* by rank: the surest, then nearest, wait node that needs it; or 0 */
};

/** The graph lives in the table's arena. Return: 0 or -ENOMEM. */
int wait_graph_init(struct wait_graph *waits, const struct job_states *job);

static inline bool wait_graph_is_rank(const struct wait_graph *waits, uint32_t node)
{
	return node < waits->table->rank_count;
}

static inline const struct wait_node *wait_graph_node(const struct wait_graph *waits, uint32_t node)
{
	return &waits->nodes[node - waits->table->rank_count];
}

/** The wait node that @rank answers to, or NULL. A rank in a cycle always has one. */
static inline const struct wait_node *wait_graph_awaiting(const struct wait_graph *waits,
							  uint32_t rank)
{
	return waits->awaited_in[rank] ? wait_graph_node(waits, waits->awaited_in[rank]) : NULL;
}

/** The node of the wait node that @rank waits in, or 0. */
static inline uint32_t wait_graph_node_of(const struct wait_graph *waits, uint32_t rank)
{
	return digraph_degree(&waits->graph, rank) ? *digraph_edges(&waits->graph, rank) : 0;
}

/** The wait node that @rank, which waits, is in. */
static inline const struct wait_node *wait_graph_waiting_in(const struct wait_graph *waits,
							    uint32_t rank)
{
	return wait_graph_node(waits, wait_graph_node_of(waits, rank));
}

/** True if @rank is in a wait that points to no rank. */
static inline bool wait_graph_ends_in_wait(const struct wait_graph *waits, uint32_t rank)
{
	uint32_t node = wait_graph_node_of(waits, rank);

	return node && !digraph_degree(&waits->graph, node);
}

/** True if others wait for @rank, and something other than its GPU is seen to hold it up. */
static inline bool wait_graph_ends_at_host(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	return waits->awaited_in[rank] && !rank_state_waits(state) && !state->is_on_gpu &&
	       state->activity != ACTIVITY_UNSEEN;
}

/** True if the GPU of every rank that waits where @rank does is known to be inside that wait. */
static inline bool wait_graph_has_begun(const struct wait_graph *waits, uint32_t rank)
{
	const struct wait_node *wait =
		wait_graph_node_of(waits, rank) ? wait_graph_waiting_in(waits, rank) : NULL;

	return wait && wait->begun_count == wait->waiter_count;
}
