// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/exception_evidence.h"

#include <sys/param.h>

#include "base/text.h"
#include "coordinator/analysis/explain/shown_frames.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/ranks/raised.h"
#include "coordinator/analysis/ranks/rank_log.h"

struct exception_writer {
	const struct rank_table *table;
	uint32_t rank;
	struct arena *arena;
	struct finding *finding;
};

static void add_exception(const struct exception_writer *writer, const char *text,
			  const struct exception *exception)
{
	const struct stack *stack =
		stack_infos_get(writer->table->infos, exception->stack_id)->stack;
	struct evidence_line *line = finding_add_evidence(writer->finding, writer->arena, text);

	if (*exception->message)
		evidence_add_quote(line, arena_printf(writer->arena, "%s: %s", exception->type,
						      exception->message));
	if (stack)
		shown_frames_add_traceback(line, stack->frames, stack->frame_count);
}

static void add_with_first(const struct exception_writer *writer, const char *text,
			   const struct activity *activity, const struct exception *exception)
{
	const struct exception *first = exception + 1;

	add_exception(writer, text, exception);
	if (first < activity->exceptions + activity->exception_count &&
	    first->kind == EXCEPTION_EARLIER && exception_matters(writer->table, first))
		add_exception(writer,
			      arena_printf(writer->arena, "that followed from %s", first->type),
			      first);
}

/* "the KeyError from train.py:88". */
static const char *name_exception(const struct exception_writer *writer,
				  const struct exception *exception)
{
	const struct frame *place =
		stack_infos_get(writer->table->infos, exception->stack_id)->place;

	return arena_printf(writer->arena, "the %s%s%s", exception->type, place ? " from " : "",
			    place ? wording_location(writer->arena, place) : "");
}

static void add_traceback(const struct exception_writer *writer, const char *text,
			  const struct log_traceback *traceback)
{
	struct evidence_line *line = finding_add_evidence(writer->finding, writer->arena, text);

	evidence_add_quote(line, traceback->error.text);
	shown_frames_add_traceback(line, traceback->frames, traceback->frame_count);
	if (line)
		line->are_frames_quoted = true;
}

void exception_evidence_explain_raised(const struct rank_table *table, uint32_t rank,
				       const struct rank_state *state, struct arena *arena,
				       struct finding *finding)
{
	const struct exception_writer writer = { table, rank, arena, finding };
	struct raised raised = raised_find(table, rank, state->chain);

	if (raised.printed) {
		add_traceback(
			&writer,
			raised.printed->error.tag
				? "it is exiting after an exception, which its log shows"
				: "it is exiting, most likely after this exception in the log",
			raised.printed);
		return;
	}
	if (!raised.exception)
		return;

	bool has_ended = state->activity == ACTIVITY_EXITED;
	bool is_exiting = raised.link->info->marks & MARK_AT_EXIT;

	add_with_first(
		&writer,
		arena_printf(arena,
			     has_ended ? "it ended with %s"
			     : is_exiting
				     ? "it is exiting after an uncaught %s"
				     : "it has raised %s, and is still in the `except`, `finally` "
				       "or `with` that took it",
			     raised.exception->type),
		raised.link->thread->activity, raised.exception);
	if (finding->cause == CAUSE_EXCEPTION)
		finding->next_step = arena_printf(
			arena,
			has_ended ? "fix %s"
				  : "fix %s; after an error, a rank should exit without waiting",
			name_exception(&writer, raised.exception));
}

static bool has_first_step_elsewhere(const struct finding *finding)
{
	return !cause_has(finding->cause, TRAIT_MAY_FOLLOW_ERROR);
}

/* Nothing says whether a future's exception has been read and dealt with. */
static void advise_on_task(const struct exception_writer *writer, const struct exception *exception)
{
	const char *name = name_exception(writer, exception);
	struct finding *finding = writer->finding;

	finding->next_step =
		*exception->task_name
			? arena_printf(
				  writer->arena,
				  "fix %s, and make the code that waits notice when a task dies",
				  name)
			: arena_printf(writer->arena, "start with %s; if that was dealt with, %s",
				       name, finding->next_step);
}

/* Return: true if it has found any. */
static bool explain_dead_tasks(const struct exception_writer *writer, const struct sample *sample)
{
	struct arena *arena = writer->arena;
	uint64_t shown[SHOWN_TASK_FAILURES_MAX] = { 0 };
	uint32_t count = 0;

	for_each_item(thread, sample->threads, sample->thread_count) {
		const struct activity *activity = thread->activity;

		for_each_item(exception, activity->exceptions, activity->exception_count) {
			if (exception->kind != EXCEPTION_OF_TASK || count == ARRAY_SIZE(shown) ||
			    exception->stack_id == *shown ||
			    !exception_matters(writer->table, exception))
				continue;
			add_with_first(
				writer,
				*exception->task_name
					? arena_printf(arena,
						       "task \"%s\" has died of %s, which nothing "
						       "has read",
						       exception->task_name, exception->type)
					: arena_printf(arena,
						       "a future that it holds has failed with %s",
						       exception->type),
				activity, exception);
			if (!count && !has_first_step_elsewhere(writer->finding))
				advise_on_task(writer, exception);
			shown[count++] = exception->stack_id;
		}
	}
	return count;
}

/* An untagged error from a wait for others, in a log that they share, is most likely theirs. */
static void explain_traceback(const struct exception_writer *writer, const struct log_excerpt *log,
			      bool is_shared, bool may_advise)
{
	const struct log_traceback *traceback = log->traceback;
	bool may_be_others = (is_shared || log->is_forwarded) && !traceback->error.tag;

	if (may_be_others && traceback_ends_in_call(traceback->frames, traceback->frame_count))
		return;
	add_traceback(writer,
		      may_be_others ? "the log has a traceback, which does not say whose it is"
				    : "its log has a traceback",
		      traceback);
	if (may_advise && !has_first_step_elsewhere(writer->finding))
		writer->finding->next_step = arena_printf(
			writer->arena,
			"start with the last traceback in %s; if it is not the cause, %s",
			log->path, writer->finding->next_step);
}

static void explain_last_lines(const struct exception_writer *writer, const struct log_excerpt *log,
			       const struct sample *last, bool is_shared)
{
	const char *quotes[EVIDENCE_QUOTES_MAX];
	uint32_t count = 0;
	int64_t age_ns = last && log->written_ns > 0 ? last->time_ns - log->written_ns : 0;

	for (uint32_t i = log->line_count; i-- > 0 && count < ARRAY_SIZE(quotes);)
		if (log_line_may_be_of(&log->lines[i], writer->rank))
			quotes[count++] = log->lines[i].text;
	if (!count)
		return;

	struct evidence_line *line = finding_add_evidence(
		writer->finding, writer->arena,
		arena_printf(writer->arena, "last in %s%s%s: %s",
			     is_shared ? "the shared log" : "its log",
			     age_ns > 0 ? arena_printf(writer->arena, ", written %s ago",
						       wording_duration(writer->arena, age_ns))
					: "",
			     log->is_forwarded && !is_shared ? " through its launcher" : "",
			     log->path));

	while (count)
		evidence_add_quote(line, quotes[--count]);
	if (line)
		line->is_only_quotes = true;
}

void exception_evidence_explain_past(const struct rank_table *table, uint32_t rank,
				     const struct rank_state *state, struct arena *arena,
				     struct finding *finding)
{
	const struct exception_writer writer = { table, rank, arena, finding };
	const struct process *process = state ? table->ranks[rank].process : table->driver;
	const struct host *host =
		state ? table->ranks[rank].host : &table->capture->hosts[process->host];
	const struct sample *last = process ? process_best_sample(process) : NULL;
	struct excerpts logs = state ? rank_logs(table, rank) : process_logs(process);
	struct raised raised =
		state ? raised_find(table, rank, state->chain) : (struct raised){ 0 };
	bool is_explained = (last && explain_dead_tasks(&writer, last)) || raised.link;

	for_each_item(log, logs.logs, logs.log_count) {
		const struct log_traceback *traceback = rank_log_traceback(log, rank);
		bool is_shared = rank_log_is_shared(table, rank, host, log);

		if (traceback && finding->cause != CAUSE_EXCEPTION)
			explain_traceback(&writer, log, is_shared, !is_explained);
		is_explained |= traceback != NULL;
		if (!traceback || traceback->lines_after)
			explain_last_lines(&writer, log, last, is_shared);
	}
}
