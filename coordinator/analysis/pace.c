// SPDX-License-Identifier: MIT
#include "coordinator/analysis/pace.h"

#include <sys/param.h>

/* The first sample of a rank is taken a little after the window opens. */
#define WINDOW_SLACK_NS (400 * NS_PER_MS)

/* Less than this is a poll or a heartbeat, not work. */
#define WORKING_CPU_PERCENT 5
#define WORKING_BYTES 65536

/* Other threads of a rank spin in NCCL, so they count only when they use most of a CPU. */
#define WORKING_PROCESS_CPU_PERCENT 50

int64_t comm_group_arrival_ns(const struct recorder *recorder, const struct comm_group *view,
			      uint64_t sequence)
{
	if (sequence > view->last_issued || view->last_issued - sequence >= view->arrival_count ||
	    recorder->last_issue_ns <= 0)
		return 0;
	return recorder->last_issue_ns -
	       view->arrival_ages_us[view->last_issued - sequence] * NS_PER_US;
}

static void note_pause(struct pace *pace, const struct sample *sample, int64_t since_ns)
{
	if (since_ns <= 0)
		return;

	int64_t pause_ns = sample->time_ns > since_ns ? sample->time_ns - since_ns : 0;

	pace->pause_ns = pace->has_clock ? MIN(pace->pause_ns, pause_ns) : pause_ns;
	pace->has_clock = true;
}

/* With a heartbeat in the recorder, only the stuck group's own history says what is usual. */
static void note_group_history(struct pace *pace, const struct comm_group *group)
{
	if (group->arrival_count <= HISTORY_GAPS_MIN)
		return;
	for (uint32_t i = 1; i < group->arrival_count; i++)
		pace->longest_gap_ns =
			MAX(pace->longest_gap_ns,
			    ((int64_t)group->arrival_ages_us[i] - group->arrival_ages_us[i - 1]) *
				    NS_PER_US);
}

static void note_recorder(struct pace *pace, const struct stance *stance, const struct sample *last)
{
	const struct recorder *recorder = stance->recorder;

	if (!stance->has_side_traffic) {
		note_pause(pace, last, recorder->last_issue_ns);
	} else if (stance->operation) {
		note_pause(pace, last, stance->operation->issued_ns);
		note_group_history(pace, stance->group);
	}
	if (recorder->gap_count >= HISTORY_GAPS_MIN && !recorder->pending_only)
		pace->longest_gap_ns = MAX(pace->longest_gap_ns, MAX(recorder->longest_gap_ns, 1));
}

struct pace pace_measure(const struct roll *roll, const struct stance *stances, bool only_still)
{
	struct pace pace = { 0 };

	for (uint32_t rank = 0; rank < roll->rank_count; rank++) {
		const struct stance *stance = &stances[rank];

		if (only_still && stance->has_moved)
			continue;
		pace.window_ns = MAX(pace.window_ns, stance->observed_ns);
		pace.moved_count += stance->has_moved;
		pace.has_side_traffic |= stance->has_side_traffic;
		if (stance->recorder)
			note_recorder(&pace, stance, roll->ranks[rank].last);
		if (!stance_waits(stance))
			continue;
		pace.waiter_count++;
		pace.steady_waiter_count += stance->is_steady;
		pace.has_recorded_wait |= stance->operation && stance->is_steady;
		pace.has_proven_wait |= stance->is_proven;
	}
	if (!pace.has_clock)
		pace.pause_ns = pace.window_ns;
	return pace;
}

int64_t pace_limit_ns(const struct pace *pace)
{
	return MAX(PAUSE_MIN_NS,
		   PAUSE_GAP_FACTOR * MIN(pace->longest_gap_ns, INT64_MAX / PAUSE_GAP_FACTOR));
}

bool pace_is_overdue(const struct pace *pace)
{
	bool was_watched = pace->window_ns >= PAUSE_MIN_NS - WINDOW_SLACK_NS;

	if (!pace->has_clock)
		return was_watched;
	/* The recorder's silence says nothing about waits that it does not record. */
	return pace->pause_ns > pace_limit_ns(pace) && (pace->has_recorded_wait || was_watched);
}

static unsigned int percent_of_time(uint64_t from_us, uint64_t to_us, int64_t span_ns)
{
	if (to_us <= from_us || span_ns <= 0)
		return 0;
	return MIN(100.0 * NS_PER_US * (to_us - from_us) / span_ns, 1e6);
}

static const struct sample *first_with_threads(const struct process *process)
{
	for_each_item(sample, process->samples, process->sample_count)
		if (sample->thread_count)
			return sample;
	return NULL;
}

unsigned int link_cpu_percent(const struct link *link)
{
	const struct sample *first = first_with_threads(link->process);
	const struct thread *before = sample_thread(first, link->thread->tid);

	return percent_of_time(before ? before->cpu_us : 0, link->thread->cpu_us,
			       link->sample->time_ns - first->time_ns);
}

static bool process_is_working(const struct process *process, unsigned int cpu_percent)
{
	const struct sample *first = first_with_threads(process);
	const struct sample *last = process_sample_at(process, UINT32_MAX);

	if (!first || !last)
		return false;
	return (last->read_bytes - first->read_bytes) +
			       (last->written_bytes - first->written_bytes) >=
		       WORKING_BYTES ||
	       percent_of_time(first->cpu_us, last->cpu_us, last->time_ns - first->time_ns) >=
		       cpu_percent;
}

bool rank_is_working(struct roll *roll, uint32_t rank)
{
	const struct attendee *attendee = &roll->ranks[rank];
	struct chain chain;

	if (!attendee->last || !attendee->last->thread_count)
		return false;
	chain_follow(roll, rank, attendee->clear, &chain);

	const struct link *end = chain_last(&chain);
	bool may_wait_for_threads = end->thread->activity->wait.kind == WAIT_FUTEX;

	if (end->thread->state == THREAD_RUNNING || link_cpu_percent(end) >= WORKING_CPU_PERCENT ||
	    process_is_working(end->process,
			       may_wait_for_threads ? WORKING_PROCESS_CPU_PERCENT : UINT32_MAX))
		return true;
	for (const struct process *child = roll_next_child(roll, rank, NULL); child;
	     child = roll_next_child(roll, rank, child))
		if (process_is_working(child, WORKING_CPU_PERCENT))
			return true;
	return false;
}

bool rank_moves_data(const struct roll *roll, uint32_t rank)
{
	const struct sample *first = roll->ranks[rank].first, *last = roll->ranks[rank].last;

	return last && (first->read_bytes != last->read_bytes ||
			first->written_bytes != last->written_bytes);
}
