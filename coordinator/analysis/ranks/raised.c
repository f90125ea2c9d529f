// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/raised.h"

#include "base/text.h"
#include "coordinator/analysis/ranks/rank_log.h"
#include "coordinator/analysis/thresholds.h"

bool exception_matters(const struct rank_table *table, const struct exception *exception)
{
	const struct stack_info *info = stack_infos_get(table->infos, exception->stack_id);

	if (library_name_is(NAME_ORDINARY_EXCEPTION, exception->type))
		return false;
	return exception->kind == EXCEPTION_UNCAUGHT || info->user_count ||
	       (info->stack && info->stack->frame_count >= UNWOUND_FRAMES_MIN);
}

bool traceback_ends_in_call(const struct frame *frames, uint32_t count)
{
	for (uint32_t i = 0; i < count && frame_file_is_library(frames[i].file); i++)
		if (library_find_call(frames[i].file, frames[i].function).kind != CALL_NONE)
			return true;
	return false;
}

/*
 * Gloo's failures are plain RuntimeErrors. They have no frame of a call where native code waited:
 * in Work.wait(), or in DDP's forward and backward passes. Where the message was left out, any
 * that a framework raised may be one.
 */
static bool is_from_wait(const char *type, const char *message, const struct frame *frames,
			 uint32_t count)
{
	if (library_name_is(NAME_TIMEOUT_EXCEPTION, type) || traceback_ends_in_call(frames, count))
		return true;
	return library_name_is(NAME_NATIVE_EXCEPTION, type) &&
	       (library_name_is(NAME_FAILED_WAIT_MESSAGE, message) ||
		(count && (library_find_marks(frames->file, frames->function) & MARK_BACKWARD ||
			   (!*message && library_name_is(NAME_FRAMEWORK_FILE, frames->file)))));
}

/* What the job raises while it deals with a failed wait is no more its own than that is. */
static bool is_echo(const struct rank_table *table, const struct activity *activity,
		    const struct exception *exception)
{
	const struct exception *end = activity->exceptions + activity->exception_count;

	do {
		const struct stack *stack =
			stack_infos_get(table->infos, exception->stack_id)->stack;

		if (is_from_wait(exception->type, exception->message, stack ? stack->frames : NULL,
				 stack ? stack->frame_count : 0))
			return true;
	} while (++exception < end && exception->kind == EXCEPTION_EARLIER);
	return false;
}

static bool is_exiting(const struct chain_link *link)
{
	return link->info->marks & MARK_AT_EXIT ||
	       (link->process->logged && link->process->logged->has_failed_first) ||
	       (!link->info->has_python && library_name_is(NAME_FINAL_CALL, link->info->call.name));
}

/* sys.exit() in an `except` block stands for the exception that led there. */
static const struct exception *find_in_thread(const struct rank_table *table,
					      const struct chain_link *link)
{
	const struct activity *activity = link->thread->activity;
	bool is_current = false;

	for_each_item(exception, activity->exceptions, activity->exception_count) {
		if (exception->kind != EXCEPTION_EARLIER)
			is_current = exception->kind == EXCEPTION_HANDLED ||
				     (exception->kind == EXCEPTION_UNCAUGHT && is_exiting(link));
		if (is_current && exception_matters(table, exception))
			return exception;
	}
	return NULL;
}

/* One that was caught, and only logged, begins at the function that caught it. */
static const struct log_traceback *find_printed(const struct process *process, uint32_t rank)
{
	struct excerpts logs = process_logs(process);

	for_each_item(log, logs.logs, logs.log_count) {
		const struct log_traceback *traceback = rank_log_traceback(log, rank);

		if (traceback &&
		    (traceback->frame_count == LOG_TRACEBACK_FRAMES_MAX ||
		     library_name_is(NAME_OUTERMOST_FUNCTION,
				     traceback->frames[traceback->frame_count - 1].function)))
			return traceback;
	}
	return NULL;
}

struct raised raised_find(const struct rank_table *table, uint32_t rank,
			  const struct thread_chain *chain)
{
	for_each_item(link, chain->links, chain->count) {
		const struct exception *exception =
			link->process == chain->links->process ? find_in_thread(table, link) : NULL;

		if (exception)
			return (struct raised){ link, exception, NULL, is_exiting(link),
						!rank_table_logged(table, rank)->has_failed_first &&
							is_echo(table, link->thread->activity,
								exception) };
	}

	const struct log_traceback *printed = chain->count && is_exiting(chain->links)
						      ? find_printed(chain->links->process, rank)
						      : NULL;

	/* One that names no rank may be another's. While Python runs, it would have had its own. */
	if (!printed || (!printed->error.tag && chain->links->info->has_python))
		return (struct raised){ 0 };

	/* The line begins with the type. */
	const char *error = printed->error.text;

	return (struct raised){ chain->links, NULL, printed, true,
				is_from_wait(error, error, printed->frames, printed->frame_count) };
}
