// SPDX-License-Identifier: MIT
#include "coordinator/analysis/status/long_sleep.h"

#include <sys/param.h>

#include "base/text.h"
#include "coordinator/analysis/thresholds.h"

/* A native thread of a framework or a driver works only on what another thread gives it. */
static bool is_framework_thread(const struct stack_info *info)
{
	if (!info->stack || info->has_python)
		return false;
	for_each_item(frame, info->stack->frames, info->stack->frame_count) {
		const char *object = text_basename(frame->module);

		if (frame->kind == FRAME_NATIVE && !library_name_is(NAME_RUNTIME_OBJECT, object) &&
		    !library_name_is(NAME_FRAMEWORK_OBJECT, object))
			return false;
	}
	return true;
}

/* So does a thread that waits on a queue for a task, though it may wake to look around. */
static bool is_passive(const struct chain_link *link)
{
	const struct thread_wait *wait = &link->thread->activity->wait;

	/* A queue of multiprocessing polls one pipe. With no timeout, only data wakes that wait. */
	if (link->info->marks & MARK_LOADER_IDLE && !(link->info->marks & MARK_LOADER_WORK))
		return thread_is_idle(link->thread) || (link->thread->state == THREAD_SLEEPING &&
							wait->kind == WAIT_PIPE && wait->timed);
	return !link->thread->last_run_ns && is_framework_thread(link->info);
}

static bool has_process_slept(const struct rank_table *table, const struct process *process,
			      int64_t least_ns)
{
	const struct sample *sample = process_sample_at(process, UINT32_MAX);

	if (!sample || sample->status != SAMPLE_READ || sample == process->samples)
		return false;
	for_each_any_thread(thread, sample) {
		const struct chain_link link = { process, sample, thread,
						 rank_table_stack_info(table, thread),
						 REASON_NONE };

		if (thread->is_timed ? sample->background_run_ns > sample->time_ns - least_ns
				     : (thread->count || chain_link_asleep_ns(&link) < least_ns) &&
					       !is_passive(&link))
			return false;
	}
	return true;
}

/* Nothing that would count as its work has run in the time that its patience takes as quiet. */
static bool has_rank_slept(const struct job_status *status, uint32_t rank)
{
	const struct rank_table *table = status->waits->table;
	const struct rank_state *state = &status->waits->states[rank];
	const struct chain_link *end = chain_last(state->chain);
	int64_t quiet_ns = patience_measure_quiet(status->waits, &status->pause, end);
	int64_t least_ns = MAX(quiet_ns - PAUSE_MIN_NS, PAUSE_MIN_NS);

	if (state->is_on_gpu || end->info->marks & MARK_TASK_WAIT ||
	    chain_link_asleep_ns(end) < least_ns)
		return false;
	if (chain_link_waits_alone(end))
		return true;
	for (const struct process *child = rank_table_next_child(table, rank, NULL); child;
	     child = rank_table_next_child(table, rank, child))
		if (!has_process_slept(table, child, least_ns))
			return false;
	return has_process_slept(table, table->ranks[rank].process, least_ns) &&
	       (end->process == table->ranks[rank].process ||
		has_process_slept(table, end->process, least_ns));
}

static bool has_all_evidence(const struct rank_table *table, uint32_t rank)
{
	const struct gpu_state *gpus = rank_table_gpus(table, rank).last;

	return !table->ranks[rank].last->awaits_answer && !(gpus && gpus->driver == DRIVER_ASKED);
}

static bool is_rank_settled(const struct job_status *status, uint32_t rank)
{
	const struct rank_state *state = &status->waits->states[rank];
	const struct suspect *suspect = &status->suspects[rank];

	if (state->activity == ACTIVITY_EXITED)
		return true;
	if (state->observation_count < 2 || !state->chain->count || !state->same_wait_throughout ||
	    !has_all_evidence(status->waits->table, rank))
		return false;
	/* Its transfer may be slow, which only bytes would show. */
	if (suspect->rule != RULE_NONE && rank_state_waits(state) && !suspect->cannot_resolve)
		return false;
	/* A waiter may spin, since the recorder shows that it has been in one operation all along.
	 */
	if (suspect->rule == RULE_NONE && state->operation && status->pause.has_clock &&
	    !state->wait_is_uncertain)
		return true;
	return has_rank_slept(status, rank);
}

bool long_sleep_is_shown(const struct job_status *status)
{
	const struct wait_graph *waits = status->waits;

	/* With no waiter, a driver or a request may yet set the ranks going. */
	if (!pause_is_stall(&status->pause) || !status->pause.waiter_count || waits->moved_count ||
	    status->pause.has_background_progress)
		return false;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (!is_rank_settled(status, rank))
			return false;
	return true;
}
