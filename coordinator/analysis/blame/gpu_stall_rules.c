// SPDX-License-Identifier: MIT
/* The rules for where GPUs have stopped: in a kernel of their own, or at a link. */
#include "coordinator/analysis/blame/suspect.h"

/* A kernel that is far past its usual time counts even if no other rank is seen to need it. */
static bool is_held_by_own_kernel(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	if (rank_state_is_in_own_kernel(state))
		return waits->awaited_in[rank];
	return state->kernel_is_overdue && wait_graph_ends_in_wait(waits, rank);
}

/*
 * A kernel may itself wait for another rank, as those of symmetric memory and DeepEP do: for a host
 * that is held up, or for the one real culprit among many ranks that are in kernels.
 */
void blame_own_kernels(const struct wait_graph *waits, struct suspects *ret)
{
	uint32_t rank_count = waits->table->rank_count, count = 0;
	bool has_rival = waits->operations->links.stopped_count;

	for (uint32_t rank = 0; rank < rank_count; rank++) {
		count += is_held_by_own_kernel(waits, rank);
		has_rival |= wait_graph_ends_at_host(waits, rank);
	}
	for (uint32_t rank = 0; count && rank < rank_count; rank++) {
		bool may_be_waiting = has_rival || waits->states[rank].may_be_waiting ||
				      (count > 1 && 2 * count >= rank_count);

		if (is_held_by_own_kernel(waits, rank))
			suspects_add(
				ret, rank,
				(struct suspect){ .doubts = may_be_waiting ? DOUBT_MAY_BE_WAITING
							    : count > 1	   ? DOUBT_OTHER_CANDIDATES
									   : DOUBT_INFERRED,
						  .is_blamed = !may_be_waiting });
	}
}

static bool is_held_by_link(const struct wait_graph *waits, uint32_t rank)
{
	const struct wait_node *wait =
		rank_state_waits(&waits->states[rank]) ? wait_graph_waiting_in(waits, rank) : NULL;

	return wait && wait->is_at_stopped_link && wait->same_wait_throughout;
}

/*
 * The ranks behind a stopped link are victims, wherever they have got to. So it takes every wait
 * that lacks no rank, and nobody is blamed for being the last in an operation.
 */
void blame_stopped_links(const struct wait_graph *waits, struct suspects *ret)
{
	const struct nccl_links *links = &waits->operations->links;
	uint32_t doubts = DOUBT_INFERRED;
	bool holds_up = false;

	for_each_item(link, links->stopped, links->stopped_count) {
		holds_up |= is_held_by_link(waits, stopped_link_held_rank(link));
		doubts = link->trouble == LINK_BOTH_READY ? doubts : 0;
	}
	for (uint32_t rank = 0; holds_up && rank < waits->table->rank_count; rank++)
		if (is_held_by_link(waits, rank) ||
		    (wait_graph_ends_in_wait(waits, rank) && waits->states[rank].is_on_gpu))
			suspects_add(ret, rank, (struct suspect){ .doubts = doubts });
}
