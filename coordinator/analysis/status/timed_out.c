// SPDX-License-Identifier: MIT
/*
 * Whether a job was hung when an operation timed out, by what it left behind.
 *
 * It was, if a dump has an unfinished operation, or a log tells of a timeout or a stuck watchdog.
 * By a watching agent's samples it was if a rank waits, and no rank that seems free may have just
 * left the operation that timed out.
 */
#include "coordinator/analysis/status/job_status.h"
#include "coordinator/analysis/thresholds.h"

#define FREE_RANKS_MAX 64 /* each is compared with every rank */

/* An operation that is still unfinished past its timeout shows that none was taken off. */
static bool shows_timed_out_operation(const struct wait_graph *waits)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct operation *operation = waits->states[rank].operation;

		if (operation && operation->timeout_ms &&
		    waits->table->ranks[rank].last->time_ns -
				    rank_state_issued_ns(&waits->states[rank]) >=
			    operation->timeout_ms * NS_PER_MS)
			return true;
	}
	return false;
}

/* True if every other member has issued the last collective of @view, so that it could finish. */
static bool is_matched(const struct wait_graph *waits, const struct comm_group *view)
{
	if (view->latest && view->latest->kind != OPERATION_COLLECTIVE)
		return false;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct rank_operations *operations = waits->states[rank].operations;
		const struct comm_group *other = rank_operations_find_group(operations, view);

		if (!(operations->knows & KNOWS_GROUPS) ||
		    (other && other->last_issued < view->last_finished))
			return false;
	}
	return true;
}

static bool has_truly_finished(const struct wait_graph *waits,
			       const struct rank_operations *operations)
{
	for_each_item(view, operations->groups, operations->group_count)
		if (!is_matched(waits, view))
			return false;
	return operations->knows & KNOWS_GROUPS;
}

/*
 * Some releases of PyTorch record the operation that timed out as finished, and a rank that waited
 * in it then seems to have been free. Doubt any blame that rests on a sample from
 * after the timeout. Return: false if there may be such a rank.
 */
static bool weigh_late_samples(const struct wait_graph *waits, struct suspect *suspects)
{
	const struct rank_table *table = waits->table;
	bool keeps_all = shows_timed_out_operation(waits);
	uint32_t free_count = 0;

	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct process *process = table->ranks[rank].process;

		if (!process || !capture_is_after_timeout(table->capture, process))
			continue;
		if (!keeps_all && !waits->states[rank].operation &&
		    (++free_count > FREE_RANKS_MAX ||
		     !has_truly_finished(waits, waits->states[rank].operations)))
			return false;
		suspects[rank].doubts |= DOUBT_AFTER_TIMEOUT;
	}
	return true;
}

/* A CUDA error can come at any moment, so it needs other signs that the job was hung. */
static bool is_unclear(struct job_status *status)
{
	const struct capture_info *info = &status->waits->table->capture->info;
	const struct pause *pause = &status->pause;
	bool is_crash = info->death == DEATH_CUDA_ERROR;

	return !pause->waiter_count ||
	       (pause->has_clock ? pause->silence_ns < TIMEOUT_PAUSE_MIN_NS : is_crash) ||
	       !weigh_late_samples(status->waits, status->suspects);
}

/*
 * Files do not say which transfers were posted early, nor always whom they are with. So a cycle
 * with one in it tells no rank from another, and blames only if it has them all.
 */
static bool has_unclear_cycle(const struct job_status *status)
{
	bool has_transfer = false, has_innocent = false;

	for (uint32_t rank = 0; rank < status->waits->table->rank_count; rank++) {
		const struct rank_state *state = &status->waits->states[rank];

		has_transfer |= state->operation ? state->operation->kind != OPERATION_COLLECTIVE
						 : call_is_transfer(state->info->call.kind);
		has_innocent |= !status->suspects[rank].is_blamed;
	}
	return has_transfer && has_innocent;
}

/*
 * Each rank writes its file or its lines at a moment of its own, and a log has only some of a
 * rank's operations. So a rank that has rivals, or a cycle that a wait leads out of, is only a
 * suspect.
 */
static bool doubt_files(struct job_status *status)
{
	const struct rank_table *table = status->waits->table;
	bool has_blamed = false, has_named = false, has_suspect = false;
	uint32_t awaited_count = 0;
	bool is_cycle_unclear = has_unclear_cycle(status);

	for_each_item(suspect, status->suspects, table->rank_count) {
		has_blamed |= suspect->is_blamed && suspect->rule <= RULE_REPORTED;
		awaited_count += suspect->rule == RULE_AWAITED;
		has_named |= suspect->rule == RULE_REPORTED;
	}
	for_each_item(suspect, status->suspects, table->rank_count) {
		suspect->doubts |= suspect->rule <= RULE_FIRST_FAILURE ? 0 : DOUBT_AFTER_TIMEOUT;
		if ((has_blamed && suspect->rule > RULE_REPORTED) ||
		    (suspect->rule == RULE_UNSEEN &&
		     (has_named ||
		      rank_table_logged(table, suspect - status->suspects)->has_signalled)))
			*suspect = (struct suspect){ 0 };
		if (is_cycle_unclear && blame_rule_is_cycle(suspect->rule)) {
			suspect->doubts |= DOUBT_OTHER_CANDIDATES;
			suspect->is_blamed = false;
		}
		/* So many may rather wait for one of them, in a group that has not timed out. */
		if (suspect->rule == RULE_AWAITED && awaited_count > 1 &&
		    2 * awaited_count >= table->rank_count &&
		    table->capture->info.source == CAPTURE_LOG)
			suspect->doubts |= DOUBT_OTHER_CANDIDATES;
		if (table->capture->info.source == CAPTURE_LOG &&
		    suspect->doubts & (DOUBT_OTHER_CANDIDATES | DOUBT_OPEN_CYCLE))
			suspect->is_blamed = false;
		has_suspect |= suspect->rule && !blame_rule_is_standstill(suspect->rule) &&
			       !blame_rule_is_stuck_operation(suspect->rule);
	}
	return has_suspect;
}

static void decide_from_files(struct job_status *status)
{
	const struct capture_info *info = &status->waits->table->capture->info;
	bool has_suspect = doubt_files(status), has_waiter = status->pause.waiter_count;

	if (info->source == CAPTURE_DUMPS)
		job_status_conclude(status, has_waiter ? VERDICT_HUNG : VERDICT_UNKNOWN,
				    has_waiter ? STATUS_DUMPS_UNFINISHED : STATUS_DUMPS_FINISHED);
	else if (info->end == END_TIMEOUT)
		job_status_conclude(status, VERDICT_HUNG, STATUS_TIMED_OUT);
	else if (info->end == END_FAILURE)
		job_status_conclude(status, VERDICT_FAILED, STATUS_RANK_FAILED);
	else if (info->end == END_CANCELLED && !has_waiter)
		job_status_conclude(status, VERDICT_UNKNOWN, STATUS_CANCELLED);
	else if (info->end == END_STALL_REPORT)
		job_status_conclude(status, VERDICT_STALLED, STATUS_STALL_REPORTED);
	else
		job_status_conclude(status, has_suspect ? VERDICT_STALLED : VERDICT_UNKNOWN,
				    has_suspect ? STATUS_STACKS_ONLY : STATUS_STACKS_UNCLEAR);
}

void timed_out_decide(struct job_status *status)
{
	if (status->waits->table->capture->info.source != CAPTURE_LIVE)
		decide_from_files(status);
	else if (is_unclear(status))
		job_status_conclude(status, VERDICT_UNKNOWN, STATUS_TIMED_OUT_UNCLEAR);
	else
		job_status_conclude(status, VERDICT_HUNG, STATUS_TIMED_OUT);
}
