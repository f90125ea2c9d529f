// SPDX-License-Identifier: MIT
/*
 * Ranks that stand still are hung if nothing can end their waits, or past their patience.
 *
 * A proof has to hold in every sample, so a rank that a tracer stops again and again is not
 * stopped. A rank has exited only if its host was fully scanned and its launcher lives, and that
 * proves nothing where the wait may be for a rank that lives.
 */
#include "coordinator/analysis/ranks/driver.h"
#include "coordinator/analysis/status/confidence.h"
#include "coordinator/analysis/status/job_status.h"
#include "coordinator/analysis/status/long_sleep.h"
#include "coordinator/analysis/thresholds.h"

#define for_each_rank(rank, status) \
	for (uint32_t rank = 0; (rank) < (status)->waits->table->rank_count; (rank)++)

static bool is_steady(const struct job_status *status)
{
	const struct pause *pause = &status->pause;

	return pause->window_ns >= (pause->has_recorded_wait && !pause->has_gpu_wait
					    ? STEADY_WINDOW_NS
					    : STEADY_LONG_WINDOW_NS) ||
	       long_sleep_is_shown(status);
}

/* Waits that end in a cycle, or at a rank that cannot run, need no measure of time. */
static bool has_proof(const struct job_status *status)
{
	for_each_rank(rank, status)
		if (status->suspects[rank].cannot_resolve)
			return is_steady(status);
	return false;
}

/* So early in a pause, the suspects that the proof does not cover may only be slow. */
static void decide_by_proof(struct job_status *status)
{
	bool moves = status->waits->moved_count, has_open = false;

	for_each_rank(rank, status) {
		struct suspect *suspect = &status->suspects[rank];

		if (blame_rule_is_standstill(suspect->rule) && !suspect->cannot_resolve)
			suspect->rule = RULE_NONE;
		if (suspect->cannot_resolve || suspect->rule == RULE_NONE)
			continue;
		has_open = true;
		*suspect = (struct suspect){ .rule = moves ? RULE_NONE : suspect->rule,
					     .doubts = suspect->doubts | DOUBT_UNDECIDED };
	}
	job_status_conclude(status, VERDICT_HUNG,
			    moves ? STATUS_PART_CANNOT_RESOLVE : STATUS_STALLED);
	status->is_sure = !has_open && !moves;
}

/*
 * Waiters that spin, with no counter, look the same whether or not they get through between two
 * samples. Then only the ranks that they wait for can show that they did not.
 */
static bool is_stall_shown(const struct job_status *status)
{
	for (enum blame_rule rule = RULE_NONE; rule < RULE_COUNT; rule++)
		if (blame_rule_is_standstill(rule) && status->blame->if_stalled.rules & 1U << rule)
			return true;
	if (status->blame->if_stalled.rules &
	    (1U << RULE_UNFINISHED_COMMAND | 1U << RULE_OTHER_END))
		return true;
	if (!status->pause.steady_waiter_count)
		return false;
	for_each_rank(rank, status) {
		const struct rank_state *state = &status->waits->states[rank];
		enum blame_rule rule = status->suspects[rank].rule;

		if (blame_rule_is_cycle(rule) ||
		    (blame_rule_is_root(rule) && state->same_wait_throughout &&
		     (!state->has_run || !rank_state_is_in_timed_sleep(state))))
			return true;
	}
	return status->pause.has_proven_wait;
}

static void decide_by_time(struct job_status *status)
{
	const struct pause *pause = &status->pause;
	bool is_proven = has_proof(status), is_unclear = false;

	if (!is_proven)
		status->patience = patience_find(status->waits, status->suspects, pause);

	bool is_hung = pause->pause_ns >= status->patience.pause_ns;

	job_status_conclude(status, is_hung ? VERDICT_HUNG : VERDICT_STALLED, STATUS_STALLED);
	for_each_rank(rank, status)
		is_unclear |= status->suspects[rank].rule &&
			      confidence_is_low(status->suspects[rank].doubts) &&
			      blame_rule_is_root(status->suspects[rank].rule);
	status->is_sure =
		is_steady(status) && !is_unclear && !(is_hung && status->patience.may_rise);
}

/* Nothing is unfinished, and whatever gives the ranks their work waits for a request. */
static bool is_idle(const struct job_status *status)
{
	const struct rank_table *table = status->waits->table;
	struct chain_link driver = table->driver ? driver_link(table) : (struct chain_link){ 0 };
	bool listens = table->driver && chain_link_awaits_input(table, &driver, false);

	for_each_item(state, status->waits->states, table->rank_count)
		listens |= rank_state_awaits_input(table, state, false);
	return listens && !(table->driver && driver_is_stopped(table)) &&
	       status->waits->all_await_commands && status->pause.window_ns;
}

static enum status_reason find_why_unknown(const struct job_status *status)
{
	const struct pause *pause = &status->pause;
	bool are_in_kernels = true, is_any_seen = false;

	for_each_item(state, status->waits->states, status->waits->table->rank_count) {
		are_in_kernels &= !state->observation_count || rank_state_is_in_own_kernel(state);
		is_any_seen |= state->observation_count;
	}
	are_in_kernels &= is_any_seen;
	if (!pause->window_ns)
		return STATUS_ONE_SAMPLE;
	if (!pause->waiter_count)
		return are_in_kernels ? STATUS_ALL_IN_KERNELS : STATUS_NOBODY_WAITS;
	return pause_is_stall(pause) ? STATUS_STEPS_LOOK_ALIKE : STATUS_TOO_SHORT;
}

void stalled_decide(struct job_status *status)
{
	if (is_idle(status)) {
		job_status_conclude(status, VERDICT_HEALTHY, STATUS_IDLE);
		status->is_sure = is_steady(status);
	} else if (pause_is_stall(&status->pause) && is_stall_shown(status)) {
		decide_by_time(status);
	} else if (has_proof(status)) {
		decide_by_proof(status);
	} else {
		job_status_conclude(status, VERDICT_UNKNOWN, find_why_unknown(status));
	}
}

static bool is_in_stuck_operation(const struct job_status *status, uint32_t rank)
{
	return blame_rule_is_stuck_operation(status->suspects[rank].rule) &&
	       status->waits->states[rank].wait_never_returned &&
	       wait_graph_waiting_in(status->waits, rank)->is_full;
}

/* True for a suspect that stood still, in such an operation or while some rank waited for it. */
static bool holds_up_part(const struct job_status *status, uint32_t rank)
{
	const struct wait_node *wait = wait_graph_awaiting(status->waits, rank);

	return status->suspects[rank].rule != RULE_NONE && !status->waits->states[rank].has_moved &&
	       ((wait && wait->same_wait_throughout) || is_in_stuck_operation(status, rank));
}

/* Keep only the @count suspects that hold a part up. Return: true if any is more than a guess. */
static bool keep_suspects_of_part(struct job_status *status, uint32_t count)
{
	bool found = false;

	for_each_rank(rank, status) {
		struct suspect *suspect = &status->suspects[rank];

		if (!holds_up_part(status, rank)) {
			*suspect = (struct suspect){ 0 };
			continue;
		}
		if (is_in_stuck_operation(status, rank)) {
			found = true;
		} else if (wait_graph_awaiting(status->waits, rank)->is_guess) {
			suspect->is_blamed = count == 1 && suspect->rule == RULE_AWAITED;
			suspect->doubts |= DOUBT_OTHER_CANDIDATES;
		}
		found |= suspect->is_blamed;
	}
	return found;
}

bool stalled_decide_for_part(struct job_status *status)
{
	if (has_proof(status)) {
		decide_by_proof(status);
		return true;
	}

	struct pause part = pause_measure(status->waits->table, status->waits->states, true);
	uint32_t count = 0;

	for_each_rank(rank, status)
		count += holds_up_part(status, rank);
	if (!count || !part.has_proven_wait || !pause_is_stall(&part))
		return false;

	status->pause = part;
	status->is_of_part = true;
	if (keep_suspects_of_part(status, count))
		decide_by_time(status);
	else
		job_status_conclude(status, VERDICT_UNKNOWN, STATUS_PART_UNCLEAR);
	return true;
}
