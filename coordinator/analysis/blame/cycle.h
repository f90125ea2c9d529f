/* SPDX-License-Identifier: MIT */
/* Ranks that wait for each other, and what the rules need to know about them. */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"

/* How many cycles are compared with the ranks outside them. */
#define CYCLE_CONSULTATIONS_MAX 64 /* further ones are judged by their own ranks alone */

/** The ranks of a cycle that do the same thing. */
struct cycle_side {
	uint32_t rank; /* any of them */
	uint32_t size;
};

struct cycle {
	const struct wait_graph *waits;
	uint32_t *ranks;
	uint32_t *side_of; /* by place in @ranks; INDEX_NONE if what it did is not known */
	struct cycle_side *sides;
	uint32_t rank_count;
	uint32_t side_count;
	uint32_t uncertain_count; /* ranks whose wait is uncertain */
	uint32_t component;

	/* Its one rank in a collective that most of the job waits in, or RANK_NONE. */
	uint32_t crowded_rank;
	bool has_issued_as_many; /* operations, as another rank there */
	bool has_issued_fewer;	 /* than all the others there, or one fewer than some */

	bool is_sink; /* no wait leads out of it */
	bool has_guess;
	bool has_crossed_before; /* its groups were last used in this crossed order, which ended */
	bool cannot_resolve;
};

/** List the cycles that are deadlocks, if they last. A failure shows in the table's arena. */
uint32_t cycles_find(const struct wait_graph *waits, struct cycle **ret);

static inline bool cycle_contains(const struct cycle *cycle, uint32_t node)
{
	return cycle->waits->components.of_node[node] == cycle->component;
}
