// SPDX-License-Identifier: MIT
#include "coordinator/logs/events.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

/* One watchdog writes all its lines about a timeout within this time, or aborts. */
#define SAME_TIMEOUT_NS (120 * NS_PER_S)

static void fill_number(int64_t *known, int64_t more)
{
	*known = *known < 0 ? more : *known;
}

static bool is_same_group(const struct watchdog_line *a, const struct watchdog_line *b)
{
	if (*a->group && *b->group)
		return text_equal(a->group, b->group);
	return a->group_id < 0 || b->group_id < 0 || a->group_id == b->group_id;
}

bool log_event_merge(struct log_event *known, const struct log_event *more)
{
	struct watchdog_line *own = &known->watchdog.line;
	const struct watchdog_line *other = &more->watchdog.line;

	if (!log_event_is_timeout(known) || !log_event_is_timeout(more) ||
	    !is_same_group(own, other) || known->moment.attempt != more->moment.attempt ||
	    (known->moment.time_ns && more->moment.time_ns &&
	     llabs(known->moment.time_ns - more->moment.time_ns) > SAME_TIMEOUT_NS))
		return false;
	/* Some releases go on to log each operation that was queued behind the first. */
	if (own->sequence >= 0 && other->sequence > own->sequence &&
	    other->sequence <= MAX(known->watchdog.last_sequence, own->sequence) + 1) {
		known->watchdog.last_sequence = MAX(known->watchdog.last_sequence, other->sequence);
		return true;
	}
	if (own->sequence != other->sequence && own->sequence >= 0 && other->sequence >= 0)
		return false;
	fill_number(&own->sequence, other->sequence);
	fill_number(&own->group_rank, other->group_rank);
	fill_number(&own->group_id, other->group_id);
	fill_number(&own->enqueued, other->enqueued);
	fill_number(&own->timeout_ms, other->timeout_ms);
	fill_number(&own->waited_ms, other->waited_ms);
	fill_number(&own->input_count, other->input_count);
	fill_number(&own->output_count, other->output_count);
	if (!*own->group)
		memcpy(own->group, other->group, sizeof(own->group));
	if (!*own->operation)
		memcpy(own->operation, other->operation, sizeof(own->operation));
	own->kind = other->kind == WATCHDOG_TIMEOUT ? WATCHDOG_TIMEOUT : own->kind;
	known->watchdog.stack = known->watchdog.stack ?: more->watchdog.stack;
	return true;
}

/* A job can log any number of these, and only the latest matters. */
static bool replaces(const struct log_event *event, const struct log_event *older)
{
	if (event->kind != older->kind)
		return false;
	if (event->kind == EVENT_TRACEBACK)
		return !older->traceback.is_uncaught && !older->traceback.last.is_echo;
	if (event->kind == EVENT_REMARK)
		return event->remark.kind == older->remark.kind;
	if (event->kind == EVENT_XID)
		return event->xid.code == older->xid.code;
	return event->kind == EVENT_STACKS || event->kind == EVENT_MISSING;
}

struct log_event *log_writer_add(struct log_writer *writer, struct arena *arena,
				 const struct log_event *event)
{
	uint32_t dropped = writer->event_count == WRITER_EVENTS_MAX ? 0 : writer->event_count;

	for (uint32_t i = writer->event_count; i-- > 0;) {
		if (log_event_merge(&writer->events[i], event))
			return &writer->events[i];
		if (replaces(event, &writer->events[i]))
			dropped = i;
		if (dropped == i || writer->events[i].kind == EVENT_EXIT)
			break;
	}
	if (dropped == writer->event_count)
		return arena_push(arena, writer->events, writer->event_count, *event);
	memmove(&writer->events[dropped], &writer->events[dropped + 1],
		(writer->event_count - dropped - 1) * sizeof(*event));
	writer->events[writer->event_count - 1] = *event;
	return &writer->events[writer->event_count - 1];
}
