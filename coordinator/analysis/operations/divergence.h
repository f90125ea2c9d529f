/* SPDX-License-Identifier: MIT */
/*
 * The first collective of a group that two ranks issued from different places.
 *
 * Ranks may differ in harmless ways, as when rank 0 reaches a barrier on a line of its own. So two
 * places count as one if each rank alone uses its own. And a difference counts only if the ranks
 * have been out of step ever since: one has done what the other did a few collectives earlier.
 * Of all such shifts, the one that leaves the fewest differences open is taken.
 */
#pragma once

#include "coordinator/analysis/operations/rank_operations.h"

/* How far one rank may be ahead. Past it, only the latest run of differences is found. */
#define DIVERGENCE_SHIFT_MAX 256

struct divergence {
	const struct issuing_site *own, *other; /* both NULL if none was found */
	uint64_t sequence;
	bool is_only_own;   /* the other rank has issued nothing from @own */
	bool is_only_other; /* and the reverse */
	bool may_be_older;  /* the histories reach back no further */
};

/** Compare two ranks' views of one group, either of which may be NULL, back from @sequence. */
struct divergence divergence_find(const struct comm_group *own, const struct comm_group *other,
				  uint64_t sequence);

/** Whether @rank's thread @tid was in a model's forward or backward pass, at the stack @stack_id.
 */
enum model_pass issuing_pass(const struct rank_table *table, uint32_t rank, uint64_t stack_id,
			     uint32_t tid);
