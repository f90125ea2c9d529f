// SPDX-License-Identifier: MIT
/* The rules that find the odd one out among ranks that wait for each other. */
#include <sys/param.h>

#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/ranks/raised.h"
#include "coordinator/analysis/thresholds.h"

#define for_each_rank(rank, cycle) for_each_item(rank, (cycle)->ranks, (cycle)->rank_count)

static void blame(const struct cycle *cycle, uint32_t rank, uint32_t doubts, struct suspects *ret)
{
	suspects_add(ret, rank,
		     (struct suspect){ .doubts = doubts | (cycle->is_sink ? 0 : DOUBT_OPEN_CYCLE) |
						 (cycle->has_guess ? DOUBT_GUESSED_WAIT : 0),
				       .is_blamed = true,
				       .cannot_resolve = cycle->cannot_resolve });
}

void blame_lock_holders(const struct cycle *cycle, struct suspects *ret)
{
	for_each_rank(rank, cycle)
		if (cycle->waits->states[*rank].activity == ACTIVITY_WAITING_FOR_LOCK)
			blame(cycle, cycle->waits->states[*rank].peer, 0, ret);
}

static bool has_raised(const struct wait_graph *waits, uint32_t rank)
{
	struct raised raised = raised_find(waits->table, rank, waits->states[rank].chain);

	return raised.link && !raised.is_echo;
}

/*
 * A handler may call a collective on purpose, as when a missing cache is built. Such an exception
 * is caught in the function that met it, and among equal numbers it proves little.
 */
static uint32_t doubt_raised(const struct cycle *cycle, uint32_t rank, uint32_t raised_count)
{
	const struct rank_table *table = cycle->waits->table;
	const struct rank_state *state = &cycle->waits->states[rank];
	struct raised raised = raised_find(table, rank, state->chain);

	if (2 * raised_count < cycle->rank_count || raised.is_exiting ||
	    state->info->call.kind == CALL_TEARDOWN)
		return 0;
	return stack_infos_get(table->infos, raised.exception->stack_id)->user_count > 1
		       ? 0
		       : DOUBT_OTHER_CANDIDATES;
}

/*
 * An exception has taken some ranks to calls that none of the rest is in. They are at most half of
 * the cycle, and one that came from a wait for other ranks does not count.
 */
void blame_raised(const struct cycle *cycle, struct suspects *ret)
{
	uint32_t raised_sides = 0, other_sides = 0, count = 0;

	for (uint32_t i = 0; i < cycle->rank_count; i++) {
		bool is_raised = has_raised(cycle->waits, cycle->ranks[i]);

		count += is_raised;
		*(is_raised ? &raised_sides : &other_sides) |= 1U << MIN(cycle->side_of[i], 31);
	}
	for_each_rank(rank, cycle)
		if (2 * count <= cycle->rank_count && !(raised_sides & other_sides) &&
		    has_raised(cycle->waits, *rank))
			blame(cycle, *rank, doubt_raised(cycle, *rank, count), ret);
}

/*
 * Where both ends of a transfer are there, a link that has stopped explains the whole cycle. So can
 * a link or a kernel where this order has done no harm before, and nothing else stands out.
 */
void blame_no_deadlock(const struct cycle *cycle, struct suspects *ret)
{
	bool is_harmless = cycle->has_crossed_before && !cycle->uncertain_count;

	for_each_rank(rank, cycle)
		is_harmless &= !cycle->waits->states[*rank].operations->awaited.has_queued_beside;
	for_each_rank(rank, cycle)
		if (is_harmless || wait_graph_waiting_in(cycle->waits, *rank)->may_be_stuck)
			suspects_add(ret, *rank, (struct suspect){ .doubts = DOUBT_INFERRED });
}

/* A rank with an operation in flight, but its thread elsewhere, is held up by something else. */
void blame_held_elsewhere(const struct cycle *cycle, struct suspects *ret)
{
	for_each_rank(rank, cycle)
		if (cycle->waits->states[*rank].wait_is_uncertain &&
		    2 * cycle->uncertain_count <= cycle->rank_count)
			blame(cycle, *rank, DOUBT_INFERRED, ret);
}

static bool is_passed_by_others(const struct wait_graph *waits, uint32_t rank)
{
	return waits->states[rank].operations->awaited.has_queued_beside &&
	       wait_graph_waiting_in(waits, rank)->is_passed;
}

static bool may_have_posted(const struct cycle *cycle, uint32_t rank)
{
	const struct awaited_operation *awaited = &cycle->waits->states[rank].operations->awaited;

	return is_passed_by_others(cycle->waits, rank) ||
	       (awaited->may_be_posted && !cycle->has_issued_fewer) ||
	       (awaited->has_queued_beside && cycle->has_crossed_before && !awaited->is_blocking);
}

/*
 * What a rank has posted early closes the cycle only if the rank really waits for it. It may be in
 * a kernel instead. Either way it is at fault if it alone keeps others in a collective,
 * or if it went on past such a transfer the last time.
 */
void blame_posted_early(const struct cycle *cycle, struct suspects *ret)
{
	const struct wait_graph *waits = cycle->waits;
	uint32_t count = 0;

	for_each_rank(rank, cycle)
		count += may_have_posted(cycle, *rank);
	for_each_rank(rank, cycle) {
		bool is_few = 2 * count <= cycle->rank_count;
		const struct awaited_operation *awaited = &waits->states[*rank].operations->awaited;

		if (!may_have_posted(cycle, *rank) || !(is_few || cycle->has_crossed_before))
			continue;

		bool is_blamed =
			is_few && (wait_graph_awaiting(waits, *rank)->kind == NODE_COLLECTIVE
					   ? awaited->is_aside || is_passed_by_others(waits, *rank)
					   : awaited->is_posted && cycle->has_crossed_before);

		suspects_add(ret, *rank,
			     (struct suspect){ .doubts = is_blamed ? DOUBT_INFERRED
								   : DOUBT_MAY_BE_WAITING,
					       .is_blamed = is_blamed });
	}
}

/*
 * A rank that leaves out an operation of a small group hides in the next, larger one. That one has
 * at least half of the job.
 */
void blame_skipped_operation(const struct cycle *cycle, struct suspects *ret)
{
	if (cycle->has_issued_fewer)
		blame(cycle, cycle->crowded_rank, DOUBT_INFERRED, ret);
}

/*
 * A rank waits alone for one that has gone on to a collective, and that owes it nothing: either
 * that one has issued as much as the others there, or what it asks for is on offer from another.
 */
void blame_extra_operation(const struct cycle *cycle, struct suspects *ret)
{
	const struct rank_state *states = cycle->waits->states;
	const struct wait_node *wait =
		cycle->has_issued_as_many ? wait_graph_awaiting(cycle->waits, cycle->crowded_rank)
					  : NULL;
	bool is_counted = wait && states[wait->rank].operation;

	/* Counts that leave transfers out show nothing, and only a lone rank is still odd. */
	if (wait && wait->waiter_count == 1 && cycle_contains(cycle, wait->rank) &&
	    (is_counted || cycle->rank_count == 2)) {
		blame(cycle, wait->rank, is_counted ? DOUBT_INFERRED : DOUBT_OTHER_CANDIDATES, ret);
		return;
	}
	for_each_rank(offer, cycle) {
		uint32_t odd = states[*offer].peer;

		if (odd != RANK_NONE && cycle_contains(cycle, odd) &&
		    states[odd].peer != RANK_NONE &&
		    rank_state_is_send(&states[odd]) != rank_state_is_send(&states[*offer]) &&
		    rank_state_is_collective(&states[states[odd].peer]))
			blame(cycle, odd, DOUBT_OTHER_CANDIDATES, ret);
	}
}

/* The two sides have to be the same ranks: a small group is outvoted by any large one. */
static bool is_of_whole_cycle(const struct cycle *cycle, const struct rank_state *state)
{
	const struct process_group *group =
		rank_state_is_collective(state)
			? process_groups_find(&cycle->waits->operations->groups, state->group)
			: NULL;

	return group && group->member_count == cycle->rank_count;
}

static uint32_t doubt_majority(const struct cycle *cycle, const struct cycle_side *majority)
{
	uint32_t minority = cycle->rank_count - majority->size;
	const struct rank_state *most = &cycle->waits->states[majority->rank];
	const struct rank_state *odd =
		&cycle->waits->states[cycle->sides[majority == cycle->sides].rank];

	/* A rank that is finalizing is missing from whatever the others are in. */
	if (cycle->side_count == 2 && library_name_is(NAME_FINAL_CALL, odd->info->call.name))
		return 0;
	if (cycle->side_count > 2 ||
	    (cycle->has_guess &&
	     (minority > 1 || !(most->operation || call_is_transfer(odd->info->call.kind)))))
		return DOUBT_OTHER_CANDIDATES;
	return majority->size >= CLEAR_MAJORITY * minority && is_of_whole_cycle(cycle, most) &&
			       is_of_whole_cycle(cycle, odd)
		       ? 0
		       : DOUBT_SMALL_MAJORITY;
}

/* A strict minority by operation, group, sequence number and root; with mpi4py, by line. */
void blame_minority(const struct cycle *cycle, struct suspects *ret)
{
	for (uint32_t side = 0; cycle->side_count > 1 && side < cycle->side_count; side++) {
		if (2 * cycle->sides[side].size <= cycle->rank_count)
			continue;

		uint32_t doubts = doubt_majority(cycle, &cycle->sides[side]);

		for (uint32_t i = 0; i < cycle->rank_count; i++)
			if (cycle->side_of[i] != side && cycle->side_of[i] != INDEX_NONE)
				blame(cycle, cycle->ranks[i], doubts, ret);
	}
}

/*
 * No rank is the odd one out. Where peers are unknown, every rank seems to be in the cycle. But
 * ranks in a collective only wait for those that are not, so the real one is among the transfers.
 */
void blame_cycle_members(const struct cycle *cycle, struct suspects *ret)
{
	const struct rank_state *states = cycle->waits->states;
	bool has_transfer = false;

	for_each_rank(rank, cycle)
		has_transfer |= cycle->has_guess && call_is_transfer(states[*rank].info->call.kind);
	for_each_rank(rank, cycle)
		if (!has_transfer || call_is_transfer(states[*rank].info->call.kind))
			blame(cycle, *rank,
			      cycle->side_count == 1 ? DOUBT_INFERRED : DOUBT_OTHER_CANDIDATES,
			      ret);
}
