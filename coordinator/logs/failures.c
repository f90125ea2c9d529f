// SPDX-License-Identifier: MIT
#include "coordinator/logs/failures.h"

#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/logs/remarks.h"
#include "protocol/libraries/libraries.h"

/* A rank that ends writes a few warnings more. One that has caught the exception goes on. */
#define LINES_AFTER_CRASH_MAX 40
#define SAME_TIME_NS NS_PER_S

const struct log_event *failures_find_wait(const struct logged_rank *rank)
{
	for (uint32_t i = rank->event_count; i-- > 0;) {
		const struct log_event *event = rank->events[i];

		if (event->kind == EVENT_TRACEBACK &&
		    (event->traceback.is_tagged ||
		     event->traceback.lines_after <= LINES_AFTER_CRASH_MAX) &&
		    (event->traceback.first.is_echo || event->traceback.last.is_echo ||
		     event->traceback.last.is_interrupt))
			return event;
	}
	return NULL;
}

static bool has_waited(const struct logged_rank *rank)
{
	const struct log_event *wait = failures_find_wait(rank);

	return logged_rank_timeout(rank) || (wait && !wait->traceback.last.is_interrupt);
}

static bool is_earlier(const struct log_event *a, const struct log_event *b)
{
	if (a->moment.time_ns && b->moment.time_ns && a->kind != EVENT_TRACEBACK &&
	    b->kind != EVENT_TRACEBACK &&
	    llabs(a->moment.time_ns - b->moment.time_ns) > SAME_TIME_NS)
		return a->moment.time_ns < b->moment.time_ns;
	return a->moment.line < b->moment.line;
}

static bool is_own_signal(const struct failures *failures, const struct log_event *event)
{
	const struct log_event *cancellation = failures->cancellation;
	int signal = -event->exit.code;

	/* A scheduler kills what has not ended soon after it has cancelled the job. */
	if (cancellation && signal == SIGKILL && cancellation->moment.line < event->moment.line)
		return false;
	return event->exit.is_first && (signal == SIGKILL || signal == SIGSEGV ||
					signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
}

/*
 * Only PyTorch's tag, or a launcher, tells an exception that was caught at the top from another.
 * Where a release has no tags, the end of the rank's lines has to do.
 */
static bool has_ended_rank(const struct failures *failures, const struct logged_rank *rank,
			   const struct log_event *traceback)
{
	const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);

	if (traceback->traceback.is_tagged)
		return true;
	if (has_waited(rank) || traceback->traceback.lines_after > LINES_AFTER_CRASH_MAX)
		return false;
	if (exit)
		return exit->exit.code > 0;
	return !failures->ranks->has_tags &&
	       !library_name_is(NAME_OPTIONAL_EXCEPTION, traceback->traceback.last.type);
}

/* The first thing that went wrong in @rank, unless that was a wait for others; or NULL. */
static const struct log_event *find_own(const struct failures *failures,
					const struct logged_rank *rank)
{
	for_each_event(item, rank) {
		const struct log_event *event = *item;

		if (log_event_is_timeout(event) || event == failures_find_wait(rank))
			return NULL;
		if ((log_event_is_crash(event) && has_ended_rank(failures, rank, event)) ||
		    (event->kind == EVENT_EXIT && is_own_signal(failures, event) &&
		     !has_waited(rank)) ||
		    (log_event_is_watchdog(event, WATCHDOG_CUDA_ERROR) &&
		     !library_text_has(NAME_PEER_ERROR_TEXT, event->watchdog.text)))
			return event;
	}
	return NULL;
}

/* Files may have been joined end to end, so a place alone proves little. */
static bool is_after_timeouts(const struct failures *failures, const struct logged_rank *rank,
			      const struct log_event *event)
{
	const struct log_event *timeout = failures->first_timeout;
	const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);

	if (!timeout)
		return false;
	if (event->moment.time_ns && timeout->moment.time_ns &&
	    (event->moment.is_exact || event->moment.time_ns > timeout->moment.time_ns))
		return event->moment.time_ns > timeout->moment.time_ns;
	if (exit && exit->moment.time_ns && exit->moment.time_ns < timeout->moment.time_ns)
		return false;
	return event->moment.file == timeout->moment.file &&
	       event->moment.line > timeout->moment.line &&
	       failures->waiter_count + 1 < failures->ranks->world_size;
}

static const struct log_event *find_early(const struct failures *failures,
					  const struct logged_rank *rank)
{
	const struct log_event *own = rank->rank < RANKS_MAX ? find_own(failures, rank) : NULL;

	return own && !is_after_timeouts(failures, rank, own) ? own : NULL;
}

const struct log_event *failures_of_rank(const struct failures *failures,
					 const struct logged_rank *rank)
{
	const struct log_event *own = find_early(failures, rank), *first = failures->first;

	if (!own || own->kind != first->kind)
		return NULL;
	return own->kind != EVENT_TRACEBACK ||
			       text_equal(own->traceback.last.type, first->traceback.last.type)
		       ? own
		       : NULL;
}

/* Before init_process_group, PyTorch tags nothing. */
static void place_untagged(struct logged_ranks *ranks, struct arena *arena)
{
	struct logged_rank *unknown = ranks->count ? &ranks->ranks[ranks->count - 1] : NULL;
	struct logged_rank *root = NULL;
	struct log_event *crash = NULL;

	for_each_item(rank, ranks->ranks, ranks->count) {
		const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);

		if (exit && exit->exit.is_first && root)
			return;
		if (exit && exit->exit.is_first)
			root = rank;
	}
	if (!root || unknown->rank < RANKS_MAX || root->event_count != 1 ||
	    (*root->events)->exit.code < 0)
		return;
	for_each_event(event, unknown) {
		if ((*event)->kind != EVENT_TRACEBACK || !(*event)->traceback.is_uncaught)
			continue;
		/* With an echo among them, nothing says which is whose. */
		if (!log_event_is_crash(*event))
			return;
		crash = *event;
	}
	if (crash && arena_push(arena, root->events, root->event_count, *root->events)) {
		root->events[0] = crash;
		crash->traceback.lines_after = 0; /* those were other ranks' */
	}
}

static bool tells_of_timeout(const struct log_event *event)
{
	return log_event_is_watchdog(event, WATCHDOG_TIMEOUT) ||
	       log_event_is_watchdog(event, WATCHDOG_NOTICE) ||
	       (event->kind == EVENT_MISSING && event->missing.is_timeout) ||
	       (event->kind == EVENT_TRACEBACK &&
		(event->traceback.is_uncaught ||
		 event->traceback.lines_after <= LINES_AFTER_CRASH_MAX) &&
		(event->traceback.first.is_timeout || event->traceback.last.is_timeout));
}

void failures_find(struct logged_ranks *ranks, struct arena *arena, struct failures *ret)
{
	const struct log_event *root = NULL;

	*ret = (struct failures){ .ranks = ranks,
				  .cancellation = remarks_find(ranks, REMARK_CANCELLED) };
	place_untagged(ranks, arena);
	for_each_item(rank, ranks->ranks, ranks->count) {
		ret->waiter_count += rank->rank < RANKS_MAX && has_waited(rank);
		for_each_event(event, rank) {
			if (!tells_of_timeout(*event))
				continue;
			ret->has_timeout = true;
			if (!ret->first_timeout || is_earlier(*event, ret->first_timeout))
				ret->first_timeout = *event;
		}
	}
	for_each_item(rank, ranks->ranks, ranks->count) {
		const struct log_event *own = find_early(ret, rank);
		const struct log_event *exit = logged_rank_find(rank, EVENT_EXIT);

		if (own && exit && exit->exit.is_first && (!root || is_earlier(exit, root))) {
			root = exit;
			ret->first = own;
		} else if (own && !root && (!ret->first || is_earlier(own, ret->first))) {
			ret->first = own;
		}
	}
}
