// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/raised.h"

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

static bool is_exiting(const struct chain_link *link)
{
	return link->info->marks & MARK_AT_EXIT ||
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

		if (!exception)
			continue;

		const struct stack *stack =
			stack_infos_get(table->infos, exception->stack_id)->stack;

		return (struct raised){
			.link = link,
			.exception = exception,
			.is_echo = library_name_is(NAME_TIMEOUT_EXCEPTION, exception->type) ||
				   (stack &&
				    traceback_ends_in_call(stack->frames, stack->frame_count)),
		};
	}

	const struct log_traceback *printed = chain->count && is_exiting(chain->links)
						      ? find_printed(chain->links->process, rank)
						      : NULL;

	if (!printed)
		return (struct raised){ 0 };
	return (struct raised){ chain->links, NULL, printed,
				traceback_ends_in_call(printed->frames, printed->frame_count) };
}
