// SPDX-License-Identifier: MIT
#include "coordinator/analysis/status/patience.h"

#include <sys/param.h>

#include "coordinator/analysis/ranks/driver.h"
#include "coordinator/analysis/thresholds.h"

#define DURATION_MAX_NS (INT64_MAX / 8) /* so that no factor makes it overflow */

static int64_t base_ns(const struct capture_info *info)
{
	int64_t asked_ns =
		info->job.patience_ns > 0 ? info->job.patience_ns : info->patience.base_ns;

	return asked_ns > 0 ? MIN(asked_ns, DURATION_MAX_NS) : PATIENCE_NS;
}

static int64_t find_pause(const struct earlier_pause *pauses, uint32_t count, uint64_t site)
{
	for_each_item(pause, pauses, site ? count : 0)
		if (pause->site == site)
			return MIN(MAX(pause->duration_ns, 0), DURATION_MAX_NS);
	return 0;
}

/* The longest that a watch saw end where @rank is, or that its waiters have known where they are.
 */
static int64_t find_earlier_pause(const struct wait_graph *waits, uint32_t rank)
{
	const struct patience *known = &waits->table->capture->info.patience;
	const struct wait_node *wait = wait_graph_awaiting(waits, rank);
	const struct rank_state *waiter = &waits->states[wait ? wait->rank : rank];

	return MAX(find_pause(known->pauses, known->pause_count, waits->states[rank].info->site),
		   find_pause(waiter->operations->pauses, waiter->operations->pause_count,
			      waiter->operation ? waiter->operation->site : 0));
}

/* A thread that polls wakes for no work, so its sleep says nothing. */
int64_t patience_measure_quiet(const struct wait_graph *waits, const struct pause *pause,
			       const struct chain_link *end)
{
	const struct thread_wait *wait = &end->thread->activity->wait;
	int64_t asleep_ns = chain_link_asleep_ns(end);
	bool polls = wait->kind == WAIT_SLEEP || (wait->timed && wait->kind != WAIT_SOCKET);

	if (asleep_ns && !polls)
		return asleep_ns + PAUSE_MIN_NS < pause->pause_ns ? asleep_ns : pause->pause_ns;
	if (waits->waiter_count)
		return pause->pause_ns;

	/* Where the kernel does not say when a thread ran, only a watch knows more than the window.
	 */
	bool is_untimed = !end->thread->last_run_ns && chain_link_has_slept_throughout(end);

	return MIN(pause->pause_ns,
		   MAX(asleep_ns, polls || is_untimed ? pause->watched_ns : pause->window_ns));
}

static struct patience_limit limit_for(int64_t pause_ns, enum patience_reason reason)
{
	return (struct patience_limit){ .pause_ns = pause_ns, .reason = reason };
}

/* Work puts the patience off, but only for so long where other ranks wait meanwhile. */
static struct patience_limit weigh_work(const struct wait_graph *waits, const struct pause *pause,
					const struct chain_link *end, bool works)
{
	int64_t usual_ns = base_ns(&waits->table->capture->info);
	int64_t known_work_ns = waits->table->capture->info.patience.known_work_ns;
	int64_t worked_ns = end ? pause->pause_ns - patience_measure_quiet(waits, pause, end) : 0;

	if (known_work_ns > 0)
		worked_ns = MAX(worked_ns, pause->pause_ns - known_work_ns);
	if (works && !waits->waiter_count)
		worked_ns = pause->pause_ns;
	if (waits->waiter_count && (works || worked_ns >= (PATIENCE_WORK_FACTOR - 1) * usual_ns))
		return limit_for(PATIENCE_WORK_FACTOR * usual_ns,
				 works ? PATIENCE_WORK : PATIENCE_USUAL);
	return (struct patience_limit){ .pause_ns = usual_ns + MIN(worked_ns, DURATION_MAX_NS),
					.may_rise =
						!end || chain_link_asleep_ns(end) < PAUSE_MIN_NS };
}

/* A driver that listens to anything outside itself may only be waiting for something to do. */
static struct patience_limit limit_of_driver(const struct wait_graph *waits,
					     const struct pause *pause)
{
	struct chain_link driver = driver_link(waits->table);

	if (driver.info->marks & MARK_TASK_WAIT && !thread_is_stopped(driver.thread))
		return limit_for(PATIENCE_ENDLESS, PATIENCE_TASKS);
	if (!thread_is_blocked(driver.thread) && !(driver.info->marks & MARK_MESSAGE_WAIT) &&
	    (driver.thread->activity->wait.kind == WAIT_PIPE ||
	     chain_link_has_listener(waits->table, &driver, true)))
		return limit_for(PATIENCE_ENDLESS, PATIENCE_REQUESTS);
	return weigh_work(waits, pause, &driver, driver_find_work(waits->table).kind);
}

static struct patience_limit limit_of_rank(const struct wait_graph *waits,
					   const struct pause *pause, uint32_t rank,
					   bool is_winding_up)
{
	const struct rank_state *state = &waits->states[rank];
	const struct chain_link *end = state->chain->count ? chain_last(state->chain) : NULL;
	int64_t longest_ns = PATIENCE_WORK_FACTOR * base_ns(&waits->table->capture->info);

	if (state->activity == ACTIVITY_UNSEEN)
		return limit_for(longest_ns, PATIENCE_UNSEEN);
	if (is_winding_up && !(end && thread_is_blocked(end->thread)))
		return limit_for(PATIENCE_ENDLESS, PATIENCE_WINDING_UP);
	if (rank_state_awaits_input(waits->table, state, !waits->waiter_count))
		return limit_for(PATIENCE_ENDLESS, PATIENCE_REQUESTS);

	struct patience_limit limit =
		weigh_work(waits, pause, end, rank_state_find_work(waits->table, rank, state).kind);
	int64_t excused_ns = PAUSE_GAP_FACTOR * find_earlier_pause(waits, rank);

	if (is_winding_up)
		limit.pause_ns += longest_ns - longest_ns / PATIENCE_WORK_FACTOR;
	if (excused_ns > limit.pause_ns)
		return (struct patience_limit){ excused_ns, PATIENCE_EARLIER_PAUSE,
						.may_rise = limit.may_rise };
	return limit;
}

/* The alarm has to come before an operation's own timeout ends the job. */
static void keep_within_timeouts(const struct wait_graph *waits, const struct pause *pause,
				 struct patience_limit *limit)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		const struct operation *operation = state->operation ?: state->queued;

		if (!operation || !operation->timeout_ms || state->has_moved)
			continue;

		int64_t age_ns = rank_table_age_ns(waits->table, rank, rank_state_issued_ns(state));
		int64_t last_ns =
			operation->timeout_ms * NS_PER_MS / 100 * PATIENCE_TIMEOUT_PERCENT -
			MAX(age_ns - pause->pause_ns, 0);

		if (last_ns < limit->pause_ns)
			*limit = limit_for(MAX(last_ns, PAUSE_MIN_NS), PATIENCE_TIMEOUT);
	}
}

static void keep_shorter(struct patience_limit *kept, struct patience_limit other)
{
	if (other.pause_ns && (!kept->pause_ns || other.pause_ns < kept->pause_ns))
		*kept = other;
}

struct patience_limit patience_find(const struct wait_graph *waits, const struct suspect *suspects,
				    const struct pause *pause)
{
	struct patience_limit limit = { 0 }, pollers = { 0 }, longest = { 0 };
	bool is_winding_up = false;

	for_each_item(state, waits->states, waits->waiter_count ? 0 : waits->table->rank_count)
		is_winding_up |= state->activity == ACTIVITY_EXITED;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		if (suspects[rank].rule == RULE_NO_COMMANDS)
			return limit_of_driver(waits, pause);
		if (suspects[rank].rule == RULE_NONE)
			continue;

		struct patience_limit own = limit_of_rank(waits, pause, rank, is_winding_up);

		if (suspects[rank].is_blamed)
			keep_shorter(rank_state_is_in_timed_sleep(&waits->states[rank]) ? &pollers
											: &limit,
				     own);
		if (own.pause_ns > longest.pause_ns)
			longest = own;
	}
	/* What a rank polls for may be the work of another. */
	keep_shorter(&limit,
		     longest.reason == PATIENCE_USUAL && pollers.pause_ns ? pollers : longest);
	if (!limit.pause_ns)
		limit = weigh_work(waits, pause, NULL, false);

	bool shows_work = limit.reason == PATIENCE_WORK;

	keep_within_timeouts(waits, pause, &limit);
	limit.shows_work = shows_work;
	return limit;
}
