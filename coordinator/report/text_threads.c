// SPDX-License-Identifier: MIT
/* Stacks as text: those of each thread, and those of all ranks merged. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/index.h"
#include "coordinator/analysis/explain/coverage.h"
#include "coordinator/analysis/explain/stack_tree.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/operations/process_groups.h"
#include "coordinator/analysis/stacks/frame_class.h"
#include "coordinator/report/flame.h"
#include "coordinator/report/gpu_text.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/progress.h"
#include "coordinator/report/terminal.h"

#define FUNCTION_COLUMNS 44
#define TREE_INDENT_MAX 40
#define TREE_RANKS_COLUMNS 40
#define CLASS_RANKS_COLUMNS 20
#define SHOWN_CLASSES_MAX 32

/* @path without as many of its first folders as it takes to fit @columns. */
static const char *trim_path(struct arena *arena, const char *path, unsigned int columns)
{
	const char *rest = path;

	if (terminal_width(path) <= columns || !strchr(path, '/'))
		return path;
	while (strchr(rest + 1, '/') && strlen("...") + terminal_width(rest) > columns)
		rest = strchr(rest + 1, '/');
	return arena_printf(arena, "...%s", rest);
}

static void write_frame(const struct report *report, const struct frame *frame, unsigned int indent)
{
	struct arena *arena = report->arena;
	bool is_python = frame->kind == FRAME_PYTHON, is_full = report->options->all_frames;
	bool is_users = is_python && !frame_file_is_library(frame->file);
	const char *function = label_function(arena, frame);
	const char *location = label_location(arena, frame, is_full || is_users);
	unsigned int room = report->width - indent, wanted = MIN(FUNCTION_COLUMNS, room / 2);

	if (frame->inlined)
		location = arena_printf(arena, "%s (inlined)", location);
	if (!is_full) {
		function = terminal_shorten(arena, function, room * 2 / 3);
		location = trim_path(arena, location,
				     room - MAX(wanted, terminal_width(function) + 2));
	}
	terminal_put(report, INK_PLAIN, "", indent);
	terminal_put(report, is_users ? INK_BOLD : is_python ? INK_PLAIN : INK_DIM, function, 0);
	terminal_aside(report, is_python ? INK_CYAN : INK_DIM, indent + terminal_width(function),
		       indent + wanted, location);
}

static void write_source(const struct report *report, const struct frame *frame)
{
	const char *source = job_text_source(report, frame);

	if (*source)
		fprintf(report->out, "          %s\n",
			terminal_cut(report->arena, source, report->width - 10));
}

static void write_variables(const struct report *report, const struct activity *activity,
			    uint32_t frame)
{
	const char *text = label_variables(report->arena, activity, frame);

	if (!*text)
		return;
	terminal_put(report, INK_PLAIN, "", 10);
	terminal_paragraph(report, 10, text);
}

static void write_stack_end(const struct report *report, const struct stack *stack)
{
	if (!stack)
		fputs("      (no stack was read)\n", report->out);
	else if (*stack->incomplete)
		fprintf(report->out, "      (incomplete: %s)\n", stack->incomplete);
}

static void write_python_frames(const struct report *report, const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		write_frame(report, &stack->frames[i], 6);
		write_source(report, &stack->frames[i]);
	}
}

static void write_exceptions(const struct report *report, const struct activity *activity)
{
	for_each_item(exception, activity->exceptions, activity->exception_count) {
		const char *message = job_text_message(report, exception);

		fputs("    ", report->out);
		terminal_wrap(report, INK_BOLD, 4, 6, label_exception(report->arena, exception));
		if (*message)
			terminal_job_text(report, message);
		write_python_frames(report, dictionary_stack(&report->capture->dictionary,
							     exception->stack_id));
	}
}

static void write_logs(const struct report *report, const struct process *process)
{
	struct excerpts logs = job_text_logs(report, process);

	for_each_item(log, logs.logs, logs.log_count) {
		fputs("\n  ", report->out);
		terminal_wrap(report, INK_BOLD, 2, 4,
			      arena_printf(report->arena, "last in %s", log->path));
		for_each_item(line, log->lines, log->line_count)
			terminal_job_text(report, line->text);
	}
}

static void write_coroutines(const struct report *report, const struct activity *activity)
{
	for_each_item(coroutine, activity->coroutines, activity->coroutine_count) {
		const struct stack *stack =
			dictionary_stack(&report->capture->dictionary, coroutine->stack_id);

		fputs("    ", report->out);
		terminal_wrap(report, INK_BOLD, 4, 6, label_coroutine(report->arena, coroutine));
		write_python_frames(report, stack);
		write_stack_end(report, stack);
	}
}

static void write_thread(const struct report *report, const struct thread *thread,
			 const struct thread *twin)
{
	const struct activity *activity = thread->activity;
	const struct stack *stack =
		dictionary_stack(&report->capture->dictionary, activity->stack_id);

	fputs("\n  ", report->out);
	terminal_wrap(report, INK_BOLD, 2, 4,
		      arena_printf(report->arena, "%s (%s) %s",
				   label_thread_id(report->arena, thread), label_thread(thread),
				   thread->count ? thread_state_name(thread->state)
						 : label_activity(report->arena, thread)));
	if (twin) {
		fprintf(report->out, "      (the same stack as thread %u)\n", twin->tid);
		return;
	}
	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		if (stack_folds_frame(stack, i) && !report->options->all_frames)
			continue;
		write_frame(report, &stack->frames[i], 6);
		write_source(report, &stack->frames[i]);
		write_variables(report, activity, i);
	}
	write_stack_end(report, stack);
	write_coroutines(report, activity);
	write_exceptions(report, activity);
}

static void write_unfinished(const struct report *report, const struct sample *sample,
			     const struct operation *operation)
{
	const struct frame *frame = label_issuing_frame(report->capture, operation);

	fprintf(report->out, "      unfinished: %s%s%s%s\n",
		label_operation(report->arena, operation), *operation->input ? "  " : "",
		operation->input,
		operation->state == OPERATION_STARTED  ? "  (begun)"
		: operation->state == OPERATION_QUEUED ? "  (not begun)"
						       : "");
	if (!frame && !operation->tid)
		return;
	fputs("          issued", report->out);
	if (frame)
		fprintf(report->out, " in %s", label_frame(report->arena, frame));
	if (operation->tid)
		fprintf(report->out, " by thread %u", sample_plain_tid(sample, operation->tid));
	fputc('\n', report->out);
}

static void write_recorder(const struct report *report, const struct sample *sample)
{
	const struct recorder *recorder = sample->recorder;

	fputc('\n', report->out);
	for_each_item(group, recorder->groups, recorder->group_count) {
		fprintf(report->out, "  group %s", comm_group_label(group));
		if (group->counts != COUNTS_UNKNOWN)
			fprintf(report->out,
				": issued up to #%" PRIu64 ", finished up to #%" PRIu64,
				group->last_issued, group->last_finished);
		fputc('\n', report->out);
		for_each_item(operation, group->pending, group->pending_count)
			write_unfinished(report, sample, operation);
		if (group->pending_total > group->pending_count)
			fprintf(report->out, "      and %u more\n",
				group->pending_total - group->pending_count);
	}
}

static bool is_telling(const struct report *report, const struct thread *thread)
{
	const struct stack *stack =
		dictionary_stack(&report->capture->dictionary, thread->activity->stack_id);

	for (uint32_t i = 0; stack && i < stack->frame_count; i++)
		if (stack->frames[i].kind == FRAME_PYTHON)
			return true;
	return thread->state == THREAD_BLOCKED || thread->activity->wait.kind == WAIT_MUTEX;
}

/* A rank has dozens of idle threads in pools. `dump` and --all-frames spell out even those. */
static void write_threads(const struct report *report, const struct sample *sample)
{
	struct index stacks = { 0 };
	const struct thread **firsts = NULL;
	uint32_t first_count = 0;

	for_each_any_thread(thread, sample) {
		uint64_t stack_id = thread->activity->stack_id;
		bool is_idle = thread != sample->threads && !is_telling(report, thread);
		const struct thread *twin = NULL;

		if (is_idle && report->is_brief)
			continue;
		if (is_idle && stack_id && thread->tid && report->verdict &&
		    !report->options->all_frames) {
			uint32_t number = index_add(&stacks, report->arena, stack_id);

			if (number < first_count)
				twin = firsts[number];
			else if (arena_append(report->arena, firsts, first_count))
				firsts[first_count - 1] = thread;
		}
		write_thread(report, thread, twin);
	}
}

static void write_process(const struct report *report, const struct process *process)
{
	const struct sample *sample = process_best_sample(process);

	terminal_wrap(report, INK_BOLD, 0, 4,
		      label_process(report->arena, report->capture, process));
	if (!sample || sample->status != SAMPLE_READ)
		fprintf(report->out, "  not read: %s\n",
			sample ? sample_status_name(sample->status) : "its host did not answer");
	if (!sample)
		return;
	if (sample->recorder && sample->recorder->group_count)
		write_recorder(report, sample);
	gpu_text_write_sample(report, sample);
	progress_text_write(report, sample);
	write_threads(report, sample);
	write_logs(report, process);
}

void text_write_threads(const struct report *report)
{
	const struct capture *capture = report->capture;
	struct gap *gaps;
	uint32_t gap_count = capture_distinct_gaps(capture, report->arena, &gaps), count = 0;

	for_each_item(process, capture->processes, capture->process_count) {
		if (!report_lists_process(report, process))
			continue;
		if (count++)
			fputc('\n', report->out);
		write_process(report, process);
	}
	for (uint32_t i = 0; report->verdict && i < report->verdict->absence_count; i++)
		if (rankset_contains(&report->verdict->absences[i].ranks, report->options->rank))
			fprintf(report->out, "%srank %u: %s\n", count ? "\n" : "",
				report->options->rank, report->verdict->absences[i].why);
	if (report->is_brief)
		return;
	if (gap_count)
		fputc('\n', report->out);
	for_each_item(gap, gaps, gap_count) {
		terminal_put(report, INK_BOLD, gap == gaps ? "NOT SEEN" : "", 10);
		terminal_paragraph(report, 10, label_gap(report->arena, gap));
	}
}

static void write_classes(const struct report *report, const struct stack_tree *merge)
{
	struct arena *arena = report->arena;

	terminal_put(report, INK_BOLD, "CLASSES", 0);
	fputs(" of ranks whose main threads have the same stack\n", report->out);
	for_each_item(class, merge->classes, MIN(merge->class_count, SHOWN_CLASSES_MAX)) {
		fprintf(report->out, "%14s  %-*s  ",
			wording_count(arena, rankset_size(&class->ranks), "rank"),
			CLASS_RANKS_COLUMNS,
			rankset_text(&class->ranks, arena, CLASS_RANKS_COLUMNS));
		terminal_wrap(report, INK_PLAIN, 18 + CLASS_RANKS_COLUMNS, 16,
			      arena_printf(arena, "%s%s%s", class->call, *class->call ? " in " : "",
					   class->place ? label_frame(arena, class->place) : "-"));
	}
	if (merge->class_count > SHOWN_CLASSES_MAX)
		fprintf(report->out, "  and %u more\n", merge->class_count - SHOWN_CLASSES_MAX);
	fputc('\n', report->out);
}

/* Frames are indented only where the threads part, so a deep stack stays on the screen. */
static bool is_branch(const struct stack_tree *merge, uint32_t node)
{
	return merge->nodes[node].frame &&
	       merge->nodes[node].thread_count !=
		       merge->nodes[merge->nodes[node].parent].thread_count;
}

static void write_node(const struct report *report, const struct stack_tree *merge, uint32_t number,
		       unsigned int depth)
{
	const struct stack_tree_node *node = &merge->nodes[number];
	unsigned int indent = 2 + MIN(2 * depth, MIN(TREE_INDENT_MAX, report->width / 4));

	if (!node->frame) {
		fputc('\n', report->out);
		terminal_wrap(report, INK_BOLD, 0, 4,
			      arena_printf(report->arena, "%s: %s", node->title,
					   flame_owners(report->arena, node, TREE_RANKS_COLUMNS)));
		return;
	}
	if (is_branch(merge, number)) {
		terminal_put(report, INK_PLAIN, "", indent - 2);
		terminal_put(report, INK_YELLOW,
			     arena_printf(report->arena, "+ %s",
					  flame_owners(report->arena, node, TREE_RANKS_COLUMNS)),
			     0);
		fputc('\n', report->out);
	}
	write_frame(report, node->frame, indent);
}

void text_write_tree(const struct report *report)
{
	struct stack_tree merge;
	unsigned int depth = 0;

	if (stack_tree_make(report->capture, report->options->all_frames, report->arena, &merge))
		return;
	if (report->verdict)
		fputc('\n', report->out);
	if (merge.class_count)
		write_classes(report, &merge);
	terminal_put(report, INK_BOLD, "STACKS", 0);
	fprintf(report->out, " of all threads, outermost frame first%s\n",
		merge.is_cut	       ? "; there are too many to show them all"
		: merge.node_count > 1 ? ""
				       : ": there are none");

	for (uint32_t node = merge.nodes->first_child; node;) {
		depth += is_branch(&merge, node);
		write_node(report, &merge, node, depth);
		if (merge.nodes[node].first_child) {
			node = merge.nodes[node].first_child;
			continue;
		}
		for (; node && !merge.nodes[node].next_sibling; node = merge.nodes[node].parent)
			depth -= is_branch(&merge, node);
		depth -= is_branch(&merge, node);
		node = merge.nodes[node].next_sibling;
	}
}
