/* SPDX-License-Identifier: MIT */
/*
 * A thread that does all the work on a history, so that a slow disk never holds up the event loop.
 * Tasks are run, and then reported as done, in the order that they were submitted.
 */
#pragma once

#include "base/disk_thread.h"
#include "coordinator/history/history.h"

struct history_thread;

struct history_task {
	struct disk_task disk_task; /* private; first, so that either gives the other */

	/* On the history's thread. Return: 0, or an errno with @err, which is logged. */
	int (*run)(void *context, struct history *history, struct error *err);
	/* Afterwards, on the loop. It may free the task, or submit it again. */
	void (*done)(void *context, bool has_succeeded);
	void *context;

	/* private */
	int result;
	uint32_t file_count;
	struct history_thread *owner;
};

/** As history_create_closed(). It touches no disk. Return: 0 or an errno. */
int history_thread_create(uv_loop_t *loop, const char *folder, const struct history_limits *limits,
			  uint64_t writer, struct history_thread **ret);

/** Accepts NULL. Return: false if the disk is stuck, and then as disk_thread_close(). */
bool history_thread_close(struct history_thread *history_thread);

/** As history_file_count(), when the last task that is done ended. */
uint32_t history_thread_file_count(const struct history_thread *history_thread);

/** Until its `done`, @task and whatever its `run` changes belong to the thread. */
void history_thread_submit(struct history_thread *history_thread, struct history_task *task);

/** Block until every task is done. Return: false if the disk does not answer. */
bool history_thread_finish(struct history_thread *history_thread);
