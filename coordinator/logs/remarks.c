// SPDX-License-Identifier: MIT
#include "coordinator/logs/remarks.h"

const struct log_event *remarks_find(const struct logged_ranks *ranks, enum remark_kind kind)
{
	const struct log_event *last = NULL;

	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if ((*event)->kind == EVENT_REMARK && (*event)->remark.kind == kind &&
			    (!last || (*event)->moment.line > last->moment.line))
				last = *event;
	return last;
}

static void add(struct capture *capture, const char *prefix, const char *text)
{
	struct capture_info *info = &capture->info;

	if (info->remark_count < CAPTURE_REMARKS_MAX)
		arena_push(&capture->arena, info->remarks, info->remark_count,
			   (struct log_line){
				   .text = arena_printf(&capture->arena, "%s%s", prefix, text) });
}

static void add_unranked(const struct logged_rank *unknown, struct capture *capture)
{
	const struct log_event *xid = logged_rank_find(unknown, EVENT_XID);

	if (xid)
		add(capture, arena_printf(&capture->arena, "Xid %u, ", xid->xid.code),
		    xid->xid.text);
	for (uint32_t i = unknown->event_count; i-- > 0;) {
		const struct log_event *event = unknown->events[i];

		if (event->kind == EVENT_TRACEBACK && !event->traceback.first.is_echo &&
		    !event->traceback.last.is_echo && !event->traceback.last.is_interrupt) {
			add(capture, event->traceback.prefix, event->traceback.last.text);
			return;
		}
	}
}

/* An echo blames nobody, but its words may say which peer, address or key it waited for. */
static void add_first_echo(const struct logged_ranks *ranks, struct capture *capture)
{
	const struct log_event *first = NULL;

	for_each_item(rank, ranks->ranks, ranks->count)
		for_each_event(event, rank)
			if ((*event)->kind == EVENT_TRACEBACK &&
			    ((*event)->traceback.first.is_echo ||
			     (*event)->traceback.last.is_echo) &&
			    (!first || (*event)->moment.line < first->moment.line))
				first = *event;
	if (first && !first->traceback.first.is_echo)
		add(capture, first->traceback.prefix, first->traceback.first.text);
	if (first)
		add(capture, first->traceback.prefix, first->traceback.last.text);
}

void remarks_fill(const struct logged_ranks *ranks, struct capture *capture)
{
	if (ranks->count && ranks->ranks[ranks->count - 1].rank == RANKS_MAX)
		add_unranked(&ranks->ranks[ranks->count - 1], capture);
	for (enum remark_kind kind = 0; kind < REMARK_KIND_COUNT; kind++) {
		const struct log_event *event = remarks_find(ranks, kind);

		if (event)
			add(capture, "", event->remark.text);
	}
	add_first_echo(ranks, capture);
}
