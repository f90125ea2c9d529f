// SPDX-License-Identifier: MIT
/*
 * The capture over time, in the Trace Event format that Perfetto opens: for each process, its
 * threads' stacks from one sample to the next, and a track for each of its unfinished operations.
 *
 * The culprits come first. Times are on the clock of the host that took the capture.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/analysis/operations/process_groups.h"
#include "coordinator/analysis/stacks/frame_class.h"
#include "coordinator/analysis/stacks/kernel_name.h"
#include "coordinator/report/json.h"
#include "coordinator/report/label.h"
#include "coordinator/report/rank_choice.h"

#define TRACE_EVENTS_MAX 300000 /* no further rank is begun after these */
#define TRACE_DEPTH_MAX 250	/* Perfetto drops slices that are nested deeper */
#define LAST_SAMPLE_US 100000	/* how long the last sample is drawn for */

struct chrome_trace {
	const struct report *report;
	struct rank_table table;
	uint64_t event_count;
	/* IDs repeat between hosts, so processes and tracks are numbered afresh. */
	uint32_t process_id, track_id;
	int64_t offset_us; /* from the clock of the current process's host to the hub's */
};

/* The frames of one thread whose slices have begun, outermost first. */
struct open_slices {
	const struct frame *frames[TRACE_DEPTH_MAX];
	uint32_t count;
};

static void emit(struct chrome_trace *trace, json_t *event)
{
	event = json_with_key(event, "pid", json_integer(trace->process_id));
	event = json_with_key(event, "tid", json_integer(trace->track_id));
	fputs(trace->event_count++ ? ",\n" : "\n", trace->report->out);
	if (!event || json_dumpf(event, trace->report->out, JSON_COMPACT))
		trace->report->arena->failed = true;
	json_decref(event);
}

static void emit_name(struct chrome_trace *trace, const char *what, const char *name)
{
	emit(trace, json_pack("{ss ss s{ss}}", "ph", "M", "name", what, "args", "name", name));
}

static void begin_track(struct chrome_trace *trace, const char *name)
{
	trace->track_id++;
	emit_name(trace, "thread_name", name);
}

static json_int_t time_us(const struct chrome_trace *trace, int64_t time_ns)
{
	return time_ns / NS_PER_US + trace->offset_us;
}

static json_int_t end_us(const struct chrome_trace *trace, const struct process *process)
{
	return time_us(trace, process->samples[process->sample_count - 1].time_ns) + LAST_SAMPLE_US;
}

static bool is_same_frame(const struct frame *a, const struct frame *b)
{
	return a == b || (a->line == b->line && text_equal(a->function, b->function) &&
			  text_equal(a->file, b->file) && text_equal(a->module, b->module));
}

static void end_slices(struct chrome_trace *trace, struct open_slices *open, uint32_t keep,
		       json_int_t now)
{
	for (; open->count > keep; open->count--)
		emit(trace, json_pack("{ss sI}", "ph", "E", "ts", now));
}

static void move_to(struct chrome_trace *trace, struct open_slices *open, const struct stack *stack,
		    json_int_t now)
{
	uint32_t depth = 0;

	for (uint32_t i = stack ? stack->frame_count : 0; i-- > 0 && depth < TRACE_DEPTH_MAX;) {
		const struct frame *frame = &stack->frames[i];

		if (!trace->report->options->all_frames && stack_folds_frame(stack, i))
			continue;
		if (depth >= open->count || !is_same_frame(open->frames[depth], frame)) {
			end_slices(trace, open, depth, now);
			open->frames[open->count++] = frame;
			emit(trace, json_pack("{ss sI ss ss}", "ph", "B", "ts", now, "cat",
					      frame_kind_name(frame->kind), "name",
					      label_frame(trace->report->arena, frame)));
		}
		depth++;
	}
	end_slices(trace, open, depth, now);
}

static void write_thread(struct chrome_trace *trace, const struct process *process,
			 const struct thread *last)
{
	const struct dictionary *dictionary = &trace->report->capture->dictionary;
	struct open_slices open = { 0 };
	json_int_t now = INT64_MIN;
	struct arena *arena = trace->report->arena;

	begin_track(trace, arena_printf(arena, "%s (%s)", label_thread(last),
					last->count ? label_thread_id(arena, last)
						    : arena_printf(arena, "tid %u", last->tid)));
	for_each_item(sample, process->samples, process->sample_count) {
		const struct thread *thread = sample_thread(sample, last->tid);

		/* Background threads cannot be followed from one sample to the next. */
		if (last->count)
			thread = sample == process_best_sample(process) ? last : NULL;
		now = MAX(now, time_us(trace, sample->time_ns)); /* a clock can be set back */
		move_to(trace, &open,
			thread ? dictionary_stack(dictionary, thread->activity->stack_id) : NULL,
			now);
	}
	end_slices(trace, &open, 0, MAX(now, end_us(trace, process)));
}

static void write_arrivals(struct chrome_trace *trace, const struct recorder *recorder,
			   const struct comm_group *group)
{
	for (uint32_t i = MIN(group->arrival_count, group->last_issued); i-- > 0;)
		emit(trace,
		     json_pack("{ss ss sI ss ss}", "ph", "i", "s", "t", "ts",
			       time_us(trace, recorder->last_issue_ns) - group->arrival_ages_us[i],
			       "cat", "collective", "name",
			       arena_printf(trace->report->arena, "issued #%" PRIu64,
					    group->last_issued - i)));
}

static void write_group(struct chrome_trace *trace, const struct recorder *recorder,
			const struct comm_group *group, json_int_t end)
{
	struct arena *arena = trace->report->arena;

	if (!group->arrival_count && !group->pending_count)
		return;
	begin_track(trace, arena_printf(arena, "group %s", comm_group_label(group)));
	write_arrivals(trace, recorder, group);
	for_each_item(operation, group->pending, group->pending_count) {
		int64_t issued_ns = comm_group_issued_ns(group, operation);
		json_int_t start = issued_ns ? time_us(trace, issued_ns) : end - LAST_SAMPLE_US;

		emit(trace, json_pack("{ss sI sI ss ss s{ss ss}}", "ph", "X", "ts", start, "dur",
				      MAX(end - start, 0), "cat", "collective", "name",
				      label_operation(arena, operation), "args", "state",
				      "unfinished", "input", operation->input));
	}
}

/* A lane is a thread, or a stream of the GPU. Its track is begun when it is first used. */
static void enter_lane(struct chrome_trace *trace, struct index *lanes, uint32_t first_track,
		       const struct gpu_tally *tally, const struct gpu_span *span)
{
	bool is_stream = tally->event == GPU_EVENT_KERNEL;
	struct arena *arena = trace->report->arena;
	uint32_t known = lanes->count;
	uint32_t number = index_add(lanes, arena, 2ULL * span->lane + is_stream);

	trace->track_id = first_track + number;
	if (number == known)
		emit_name(trace, "thread_name",
			  arena_printf(arena, is_stream ? "GPU stream %u" : "GPU calls (tid %u)",
				       span->lane));
}

static void write_spans(struct chrome_trace *trace, struct index *lanes, uint32_t first_track,
			const struct gpu_trace *gpu)
{
	struct arena *arena = trace->report->arena;
	const char **names = arena_new(arena, const char *, gpu->tally_count);

	for_each_item(span, gpu->spans, names ? gpu->span_count : 0) {
		if (span->tally >= gpu->tally_count)
			continue;

		const struct gpu_tally *tally = &gpu->tallies[span->tally];

		names[span->tally] = names[span->tally] ?: kernel_name_plain(arena, tally->name);
		enter_lane(trace, lanes, first_track, tally, span);
		emit(trace, json_pack("{ss sI sf ss ss s{ss}}", "ph", "X", "ts",
				      time_us(trace, span->start_ns), "dur",
				      (double)span->duration_ns / NS_PER_US, "cat",
				      gpu_event_name(tally->event), "name", names[span->tally],
				      "args", "details", tally->details));
	}
}

static void write_gpu(struct chrome_trace *trace, const struct process *process)
{
	struct index lanes = { 0 };
	uint32_t first_track = trace->track_id + 1;
	uint64_t dropped = 0;

	for_each_item(sample, process->samples, process->sample_count) {
		if (!sample->gpu_trace)
			continue;
		write_spans(trace, &lanes, first_track, sample->gpu_trace);
		dropped += sample->gpu_trace->dropped_events + sample->gpu_trace->dropped_spans;
	}
	trace->track_id = first_track - 1 + lanes.count;
	if (!dropped)
		return;
	begin_track(trace, arena_printf(trace->report->arena, "%" PRIu64 " GPU events were dropped",
					dropped));
	emit(trace, json_pack("{ss ss sI ss}", "ph", "i", "s", "t", "ts", end_us(trace, process),
			      "name", "dropped"));
}

static void write_process(struct chrome_trace *trace, const struct process *process)
{
	const struct report *report = trace->report;
	const struct sample *sample = process ? process_best_sample(process) : NULL;

	if (!sample)
		return;

	bool is_culprit = report->verdict && process->role == PROCESS_RANK &&
			  rankset_contains(&report->verdict->culprits, process->rank);

	trace->process_id = ++trace->track_id;
	trace->offset_us = -(report->capture->hosts[process->host].clock_offset_ns / NS_PER_US);
	emit_name(trace, "process_name",
		  arena_printf(report->arena, "%s%s", is_culprit ? "CULPRIT " : "",
			       label_process(report->arena, report->capture, process)));
	for (uint32_t i = 0; sample->recorder && i < sample->recorder->group_count; i++)
		write_group(trace, sample->recorder, &sample->recorder->groups[i],
			    end_us(trace, process));
	write_gpu(trace, process);
	for_each_any_thread(thread, sample)
		write_thread(trace, process, thread);
}

static void write_ranks(struct chrome_trace *trace)
{
	const struct report *report = trace->report;
	const uint32_t *ranks = rank_choice_order(report);
	uint32_t count = report->options->has_rank ? 1 : trace->table.rank_count, done = 0;

	for_each_item(process, report->capture->processes, report->capture->process_count)
		if ((process->role == PROCESS_DRIVER || process->role == PROCESS_HELPER) &&
		    !report->options->has_rank)
			write_process(trace, process);
	for (; ranks && done < count && trace->event_count < TRACE_EVENTS_MAX; done++) {
		write_process(trace, trace->table.ranks[ranks[done]].process);
		for (const struct process *child = NULL;
		     (child = rank_table_next_child(&trace->table, ranks[done], child));)
			write_process(trace, child);
	}
	if (done == count)
		return;
	trace->process_id = ++trace->track_id;
	emit_name(trace, "process_name",
		  arena_printf(report->arena, "%u more ranks are left out: export one with --rank",
			       count - done));
	emit(trace, json_pack("{ss ss sI ss}", "ph", "i", "s", "p", "ts",
			      (json_int_t)(report->capture->info.start_ns / NS_PER_US), "name",
			      "left out"));
}

void chrometrace_write(const struct report *report)
{
	struct chrome_trace trace = { .report = report };

	fputs("{\"traceEvents\":[", report->out);
	if (!report->verdict || !report->verdict->world_size) {
		for_each_item(process, report->capture->processes, report->capture->process_count)
			if (report_lists_process(report, process))
				write_process(&trace, process);
	} else if (rank_table_init(&trace.table, report->capture, report->arena) == 0) {
		write_ranks(&trace);
	}
	fputs("\n]}\n", report->out);
}
