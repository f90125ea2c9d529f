// SPDX-License-Identifier: MIT
/* The rules for ranks that work on command or on messages, where none is in an operation. */
#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/ranks/driver.h"

/* How plainly a rank is held up in the middle of a command. */
enum hold {
	HOLD_NONE,    /* it has finished its command, or was not seen */
	HOLD_WORKS,   /* or spins, or waits for its GPU */
	HOLD_WAITS,   /* perhaps for another rank, by some means that cannot be seen */
	HOLD_BLOCKED, /* on something that is no rank */
	HOLD_FINAL,
	HOLD_COUNT,
};

static enum hold hold_of(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	if (state->awaits_command || state->activity == ACTIVITY_UNSEEN ||
	    state->activity == ACTIVITY_EXITED || !state->chain->count)
		return HOLD_NONE;
	if (rank_state_is_final(state) && state->same_wait_throughout &&
	    (state->activity != ACTIVITY_STOPPED || !state->has_run))
		return HOLD_FINAL;
	if (state->is_on_gpu || state->has_moved || !state->same_line_throughout ||
	    rank_state_find_work(waits->table, rank, state).kind)
		return HOLD_WORKS;
	return thread_is_blocked(chain_last(state->chain)->thread) ? HOLD_BLOCKED : HOLD_WAITS;
}

static struct suspect held_suspect(enum hold hold)
{
	return (struct suspect){ .doubts = hold == HOLD_FINAL ? 0 : DOUBT_INFERRED,
				 .is_blamed = true,
				 .cannot_resolve = hold == HOLD_FINAL };
}

/* The rank at the other end of the pipe or socket on which @rank waits, or RANK_NONE. */
static uint32_t other_end_of(const struct wait_graph *waits, uint32_t rank)
{
	const struct thread_chain *chain = waits->states[rank].chain;
	const struct process *holder = chain->count && !chain_is_stuck(chain)
					       ? chain_link_holder(waits->table, chain_last(chain))
					       : NULL;

	return holder && holder->role == PROCESS_RANK && holder->rank != rank &&
			       holder->rank < waits->table->rank_count
		       ? holder->rank
		       : RANK_NONE;
}

/* One rank has slept throughout on a pipe or socket, and the rank at its other end is held up. */
void blame_other_ends(const struct wait_graph *waits, struct suspects *ret)
{
	if (waits->waiter_count)
		return;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		uint32_t end = waits->states[rank].has_run ? RANK_NONE : other_end_of(waits, rank);
		enum hold hold = end == RANK_NONE ? HOLD_NONE : hold_of(waits, end);

		if (hold < HOLD_WAITS || other_end_of(waits, end) != RANK_NONE ||
		    (hold == HOLD_WAITS &&
		     rank_state_awaits_input(waits->table, &waits->states[end], true)))
			continue;
		suspects_add(ret, end, held_suspect(hold));
	}
}

/*
 * A command goes to all ranks, and needs all of them. So one that cannot run stops a server even
 * while that is idle. One that is only held up counts while the driver waits for the results. One
 * that only sleeps or waits counts if the others have finished.
 */
void blame_unfinished_command(const struct wait_graph *waits, struct suspects *ret)
{
	const struct rank_table *table = waits->table;
	uint32_t counts[HOLD_COUNT] = { 0 }, idle_count = 0;
	enum hold worst = HOLD_NONE;

	if (!table->driver || waits->waiter_count || driver_is_stopped(table))
		return;
	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		enum hold hold = hold_of(waits, rank);

		counts[hold]++;
		worst = hold > worst ? hold : worst;
		idle_count += waits->states[rank].awaits_command;
	}
	if (!driver_awaits_results(table) && !(worst == HOLD_FINAL && idle_count))
		return;
	if (worst < HOLD_WAITS || (worst == HOLD_WAITS && (counts[HOLD_WORKS] || !idle_count)) ||
	    (worst != HOLD_FINAL && counts[worst] == table->rank_count))
		return;
	for (uint32_t rank = 0; rank < table->rank_count; rank++)
		if (hold_of(waits, rank) == worst)
			suspects_add(ret, rank, held_suspect(worst));
}

/* The ranks have nothing to do, because their driver gives them nothing. */
void blame_no_commands(const struct wait_graph *waits, struct suspects *ret)
{
	if (!waits->table->driver || !waits->all_await_commands)
		return;

	bool is_stopped = driver_is_stopped(waits->table);

	/* Ranks that merely rest may go on without a driver that is stopped. */
	for_each_item(state, waits->states, waits->table->rank_count)
		is_stopped &= state->awaits_command;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		suspects_add(ret, rank,
			     (struct suspect){ .doubts = is_stopped ? 0 : DOUBT_INFERRED,
					       .cannot_resolve = is_stopped });
}
