// SPDX-License-Identifier: MIT
/* Whether a job was hung when an operation timed out, by what it left behind. */
#include "coordinator/analysis/status/job_status.h"
#include "coordinator/analysis/thresholds.h"

#define FREE_RANKS_MAX 64 /* each is compared with every rank */

/* An operation that is still unfinished past its timeout shows that none was taken off. */
static bool shows_timed_out_operation(const struct wait_graph *waits)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct operation *operation = waits->states[rank].operation;

		if (operation && operation->timeout_ms &&
		    waits->table->ranks[rank].last->time_ns - operation->issued_ns >=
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

	if (info->source == CAPTURE_LOG)
		return is_crash && !pause->waiter_count;
	return !pause->waiter_count ||
	       (pause->has_clock ? pause->silence_ns < TIMEOUT_PAUSE_MIN_NS : is_crash) ||
	       !weigh_late_samples(status->waits, status->suspects);
}

void timed_out_decide(struct job_status *status)
{
	const struct rank_table *table = status->waits->table;
	enum capture_origin source = table->capture->info.source;
	const struct pause *pause = &status->pause;

	/* Each rank writes its file or its lines at a moment of its own. */
	for_each_item(suspect, status->suspects, source == CAPTURE_LIVE ? 0 : table->rank_count)
		suspect->doubts |= DOUBT_AFTER_TIMEOUT;
	if (source == CAPTURE_DUMPS && pause->waiter_count)
		job_status_conclude(status, VERDICT_HUNG, STATUS_DUMPS_UNFINISHED);
	else if (source == CAPTURE_DUMPS)
		job_status_conclude(status, VERDICT_UNKNOWN, STATUS_DUMPS_FINISHED);
	else if (is_unclear(status))
		job_status_conclude(status, VERDICT_UNKNOWN, STATUS_TIMED_OUT_UNCLEAR);
	else
		job_status_conclude(status, VERDICT_HUNG, STATUS_TIMED_OUT);
}
