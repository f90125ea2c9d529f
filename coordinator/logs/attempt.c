// SPDX-License-Identifier: MIT
#include "coordinator/logs/attempt.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/logs/prefix.h"

/* A launcher's stamp is no more exact, and hosts' clocks differ. */
#define TIME_SLACK_NS (30 * NS_PER_S)
/* A guess at how long the others can work on after a crash, before they need that rank. */
#define CRASH_LEAD_NS (3600 * NS_PER_S)
/* Between the last writes to two files of one attempt, which a rank's silence can part. */
#define SAME_ATTEMPT_FILES_NS (12 * 3600 * NS_PER_S)
/* That may follow a job's last trouble as it ends. */
#define CLOSING_LINES_MAX 40

/* The events that show where the last attempt begins. */
struct boundary {
	const struct log_event *last_old;
	const struct log_event *first_new;
	int64_t issued_ns; /* when the newest operation that timed out was issued; or 0 */
	int64_t waited_ns;
	uint64_t report_line;
	uint32_t attempt;
};

static bool has_times(const struct log_event *a, const struct log_event *b)
{
	return a->moment.time_ns && b->moment.time_ns;
}

static bool is_before(const struct log_event *a, const struct log_event *b)
{
	if (a->moment.attempt != b->moment.attempt)
		return a->moment.attempt < b->moment.attempt;
	if (has_times(a, b) && llabs(a->moment.time_ns - b->moment.time_ns) > TIME_SLACK_NS)
		return a->moment.time_ns < b->moment.time_ns;
	return a->moment.line < b->moment.line;
}

static int64_t waited_ns(const struct log_event *timeout)
{
	const struct watchdog_line *line = &timeout->watchdog.line;

	return MIN(MAX(MAX(line->waited_ms, line->timeout_ms), 0), UINT32_MAX) * NS_PER_MS;
}

static bool is_ending(const struct log_event *event)
{
	return event->kind == EVENT_TRACEBACK && event->traceback.is_uncaught;
}

/* True for what only a rank that runs can write. */
static bool is_sign_of_life(const struct log_event *event)
{
	return event->kind == EVENT_WATCHDOG || is_ending(event);
}

static bool are_timeouts_apart(const struct log_event *old, const struct log_event *new)
{
	const struct watchdog_line *before = &old->watchdog.line, *after = &new->watchdog.line;
	bool is_comparable = watchdog_line_is_collective(before) &&
			     watchdog_line_is_collective(after) && *before->group &&
			     text_equal(before->group, after->group);

	if (is_comparable && after->sequence < before->sequence)
		return true;
	if (has_times(old, new))
		return new->moment.time_ns - old->moment.time_ns >
		       MAX(waited_ns(new), TIME_SLACK_NS);
	return is_comparable &&
	       after->sequence > (before->enqueued >= 0 ? MAX(before->enqueued, before->sequence)
							: before->sequence + QUEUED_MAX);
}

/* True if one process cannot have written both, in this order. */
static bool is_other_attempt(const struct log_event *old, const struct log_event *new)
{
	bool is_in_order = has_times(old, new)
				   ? new->moment.time_ns - old->moment.time_ns > TIME_SLACK_NS / 6
				   : old->moment.file == new->moment.file;

	if (!is_sign_of_life(new))
		return false;
	if (log_event_is_timeout(old) && log_event_is_timeout(new))
		return are_timeouts_apart(old, new);
	if (log_event_is_watchdog(old, WATCHDOG_NOTICE) &&
	    log_event_is_watchdog(new, WATCHDOG_NOTICE))
		return is_in_order && old->watchdog.line.enqueued != new->watchdog.line.enqueued;
	/* A traceback has only the time of the line before it. */
	if (is_ending(new))
		is_in_order |= old->moment.file == new->moment.file;
	if (old->kind == EVENT_EXIT)
		return is_in_order;
	if (is_ending(old) && is_ending(new))
		return old->moment.file == new->moment.file &&
		       old->traceback.is_tagged &&new->traceback.is_tagged;
	return log_event_is_crash(old) && old->traceback.is_tagged && log_event_is_timeout(new) &&
	       is_in_order;
}

static void note_restart(struct boundary *boundary, const struct log_event *old,
			 const struct log_event *new)
{
	if (!boundary->last_old || is_before(boundary->last_old, old))
		boundary->last_old = old;
	if (!boundary->first_new || is_before(boundary->first_new, boundary->last_old) ||
	    (is_before(boundary->last_old, new) && is_before(new, boundary->first_new)))
		boundary->first_new = new;
}

static void compare_own_events(const struct logged_rank *rank, struct boundary *boundary)
{
	for_each_event(one, rank)
		for_each_event(other, rank)
			if (is_before(*one, *other) && is_other_attempt(*one, *other))
				note_restart(boundary, *one, *other);
}

static bool is_trouble(const struct log_event *event)
{
	return event->kind != EVENT_RESTART && event->kind != EVENT_REMARK &&
	       (event->kind != EVENT_TRACEBACK || is_ending(event));
}

static const struct log_event *find_last_trouble(const struct logged_ranks *ranks)
{
	const struct log_event *last = NULL;

	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if (is_trouble(*event) && (!last || is_before(last, *event)))
				last = *event;
	return last;
}

static bool is_root(const struct log_event *event)
{
	return event->kind == EVENT_EXIT && event->exit.is_first && event->moment.time_ns;
}

/* A launcher sums up once, and the other hosts' follow when their ranks time out. */
static void compare_summaries(const struct logged_ranks *ranks, struct boundary *boundary)
{
	const struct log_event *last = NULL;

	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if (is_root(*event) && (!last || is_before(last, *event)))
				last = *event;
	for_each_item(rank, ranks->ranks, last ? ranks->count : 0) {
		for_each_event(item, rank) {
			const struct log_event *old = *item;
			bool is_same_host = is_root(old) && old->exit.host && last->exit.host &&
					    text_equal(old->exit.host, last->exit.host);

			if (is_root(old) &&
			    last->moment.time_ns - old->moment.time_ns >
				    (is_same_host ? TIME_SLACK_NS
						  : CRASH_LEAD_NS + boundary->waited_ns))
				note_restart(boundary, old, old);
		}
	}
}

static struct boundary find_boundary(const struct logged_ranks *ranks, struct attempt *ret)
{
	const struct log_event *last = find_last_trouble(ranks);
	struct boundary boundary = { .attempt = last ? last->moment.attempt : 0 };

	for_each_item(rank, ranks->ranks, last ? ranks->count : 0) {
		if (rank->rank < RANKS_MAX)
			compare_own_events(rank, &boundary);
		for_each_event(item, rank) {
			const struct log_event *event = *item;

			if (event->kind == EVENT_RESTART && is_before(event, last))
				note_restart(&boundary, event, event);
			ret->is_restarted |= event->kind == EVENT_RESTART && is_before(last, event);
			if (log_event_is_timeout(event) && event->moment.time_ns &&
			    event->moment.time_ns - waited_ns(event) > boundary.issued_ns) {
				boundary.issued_ns = event->moment.time_ns - waited_ns(event);
				boundary.waited_ns = waited_ns(event);
			}
		}
	}
	compare_summaries(ranks, &boundary);
	return boundary;
}

static bool is_earlier(const struct log_event *event, const struct boundary *boundary)
{
	int64_t time_ns = event->moment.time_ns;
	bool is_answer = event->kind == EVENT_WATCHDOG || event->kind == EVENT_MISSING;

	if (event->moment.attempt < boundary->attempt && event->moment.is_of_attempt)
		return true;
	if (event->kind == EVENT_MISSING && !event->missing.is_timeout &&
	    event->moment.line < boundary->report_line)
		return true;
	/* A crash comes before the timeouts, and a traceback's time is only a lower bound. */
	if (time_ns && event->kind != EVENT_TRACEBACK &&
	    time_ns < boundary->issued_ns -
			      (is_answer ? MAX(boundary->waited_ns, TIME_SLACK_NS) : CRASH_LEAD_NS))
		return true;
	if (!boundary->last_old)
		return false;
	if (event == boundary->last_old || is_before(event, boundary->last_old))
		return true;
	/* What lies between the two could be of either. Only a time can save it. */
	return is_answer && is_before(event, boundary->first_new) &&
	       !(has_times(event, boundary->first_new) &&
		 boundary->first_new->moment.time_ns - time_ns < waited_ns(boundary->first_new));
}

static void filter(struct logged_rank *rank, const struct boundary *boundary, struct attempt *ret)
{
	uint32_t count = 0;

	for_each_event(item, rank) {
		struct log_event *event = *item;
		const struct log_event *next =
			item + 1 < rank->events + rank->event_count ? item[1] : event;
		/* A traceback has no time, and goes with the exit that follows it. */
		bool is_dated = is_ending(event) && next->kind == EVENT_EXIT &&
				next->moment.file == event->moment.file;
		bool is_kept = !is_earlier(event, boundary);

		if (is_dated && boundary->last_old &&
		    boundary->last_old->moment.file != event->moment.file)
			is_kept = !is_earlier(next, boundary);
		if (is_trouble(event) && is_kept)
			ret->latest_ns = MAX(ret->latest_ns, event->moment.time_ns);
		ret->has_earlier |= is_trouble(event) && !is_kept;
		/* The same lines may be in two files, or under two prefixes. */
		for (uint32_t i = 0;
		     is_kept && rank->rank < RANKS_MAX && i < MIN(count, WRITER_EVENTS_MAX); i++)
			is_kept = !log_event_merge(rank->events[i], event);
		if (is_kept)
			rank->events[count++] = event;
	}
	rank->event_count = count;
}

/* A tool repeats its warning while the stall lasts, and a job that is stalled writes nothing. */
static void drop_ended_stall(struct logged_ranks *ranks)
{
	const struct log_event *last = find_last_trouble(ranks);
	bool goes_on = false;

	if (!last || last->kind != EVENT_MISSING || last->missing.is_timeout)
		return;
	for_each_item(rank, ranks->ranks, ranks->count) {
		for_each_event(event, rank)
			if (is_trouble(*event) && (*event)->kind != EVENT_MISSING)
				return;
		goes_on |= rank->writer &&
			   (rank->rank < RANKS_MAX || rank->writer->origin->is_one_process) &&
			   rank->writer->file == last->moment.file &&
			   rank->writer->last_line > last->moment.line + CLOSING_LINES_MAX;
	}
	for_each_item(rank, ranks->ranks, goes_on ? ranks->count : 0)
		rank->event_count = 0;
}

static int64_t find_slurm_job(const struct log_file *file)
{
	const char *name = text_basename(file->path);

	return text_starts_with(name, "slurm-") ? prefix_number_after(name, "slurm-") : NO_NUMBER;
}

static bool has_trouble(const struct log_writer *writer)
{
	for_each_item(event, writer->events, writer->event_count)
		if (is_trouble(event))
			return true;
	return false;
}

bool attempt_drop_other_jobs(struct log_events *events)
{
	int64_t job = NO_NUMBER, newest_ns = 0;
	uint32_t count = 0;
	bool has_dropped = false;

	for_each_writer(item, events) {
		const struct log_file *file = &events->files[(*item)->file];

		if (has_trouble(*item)) {
			job = MAX(job, find_slurm_job(file));
			newest_ns = MAX(newest_ns, file->modified_ns);
		}
	}
	for_each_writer(item, events) {
		const struct log_file *file = &events->files[(*item)->file];
		int64_t own = find_slurm_job(file);

		if ((own >= 0 && job >= 0 && own != job) ||
		    file->modified_ns < newest_ns - SAME_ATTEMPT_FILES_NS)
			has_dropped |= has_trouble(*item);
		else
			events->writers[count++] = *item;
	}
	events->writer_count = count;
	return has_dropped;
}

struct attempt attempt_keep_last(const struct log_events *events, struct logged_ranks *ranks)
{
	struct attempt attempt = { 0 };

	for_each_item(rank, ranks->ranks, ranks->count) {
		uint32_t surplus =
			rank->rank < RANKS_MAX
				? rank->event_count - MIN(rank->event_count, RANK_EVENTS_MAX)
				: 0;

		attempt.has_earlier |= surplus > 0;
		rank->events = surplus ? rank->events + surplus : rank->events;
		rank->event_count -= surplus;
	}

	struct boundary boundary = find_boundary(ranks, &attempt);

	boundary.report_line = events->report_line;
	for_each_item(rank, ranks->ranks, ranks->count)
		filter(rank, &boundary, &attempt);
	drop_ended_stall(ranks);

	const struct log_event *last = find_last_trouble(ranks);

	attempt.goes_on =
		last && last->kind == EVENT_EXIT && last->exit.is_first &&
		events->files[last->moment.file].last_line > last->moment.line + CLOSING_LINES_MAX;
	return attempt;
}
