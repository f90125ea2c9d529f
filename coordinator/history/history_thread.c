// SPDX-License-Identifier: MIT
#include "coordinator/history/history_thread.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

#define FINISH_WAIT_S 5 /* for each task; then hangdx ends without the disk */

struct history_thread {
	struct disk_task closing; /* first, so that either gives the other */
	struct disk_thread *thread;
	uint32_t file_count; /* the loop's copy */

	/* The thread's. */
	struct history *history;
	uint64_t failures;
};

static void run_task(struct disk_task *disk_task)
{
	struct history_task *task = (struct history_task *)disk_task;
	struct history_thread *owner = task->owner;
	struct error err = { 0 };

	history_mend(owner->history);
	task->result = task->run(task->context, owner->history, &err);
	if (task->result && log_count(&owner->failures))
		log_line("%s (%" PRIu64 " such failures so far)", err.message, owner->failures);
	if (task->result)
		history_mend(owner->history);
	task->file_count = history_file_count(owner->history);
}

static void on_task_done(struct disk_task *disk_task)
{
	struct history_task *task = (struct history_task *)disk_task;

	task->owner->file_count = task->file_count;
	task->done(task->context, !task->result);
}

void history_thread_submit(struct history_thread *history_thread, struct history_task *task)
{
	task->disk_task = (struct disk_task){ .run = run_task, .done = on_task_done };
	task->owner = history_thread;
	disk_thread_submit(history_thread->thread, &task->disk_task);
}

uint32_t history_thread_file_count(const struct history_thread *history_thread)
{
	return history_thread->file_count;
}

bool history_thread_finish(struct history_thread *history_thread)
{
	return disk_thread_finish(history_thread->thread, FINISH_WAIT_S * NS_PER_S);
}

int history_thread_create(uv_loop_t *loop, const char *folder, const struct history_limits *limits,
			  uint64_t writer, struct history_thread **ret)
{
	_cleanup_(freep) struct history_thread *history_thread = calloc(1, sizeof(*history_thread));
	_cleanup_(history_destroyp) struct history *history = NULL;
	int result = !history_thread ? -ENOMEM : history_create_closed(folder, limits, writer, &history) ?: disk_thread_create(loop, &history_thread->thread);

	if (result)
		return result;
	history_thread->history = take_ptr(history);
	*ret = take_ptr(history_thread);
	return 0;
}

/* Its files are open only on the thread. */
static void close_history(struct disk_task *task)
{
	history_destroy(((struct history_thread *)task)->history);
}

static void on_closed(struct disk_task *task _unused_)
{
}

bool history_thread_close(struct history_thread *history_thread)
{
	if (!history_thread)
		return true;
	history_thread->closing = (struct disk_task){ .run = close_history, .done = on_closed };
	disk_thread_submit(history_thread->thread, &history_thread->closing);
	history_thread_finish(history_thread);
	if (!disk_thread_close(history_thread->thread))
		return false;
	free(history_thread);
	return true;
}
