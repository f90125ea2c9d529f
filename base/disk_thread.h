/* SPDX-License-Identifier: MIT */
/*
 * A thread for work on a disk that may be slow or dead, so that the event loop never waits for it.
 * Tasks are run, and then reported as done, in the order that they were submitted.
 *
 * The thread has descriptors of its own. Closing a file on a dead mount blocks, and every program
 * that we start closes those that it has inherited.
 */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

struct disk_thread;

struct disk_task {
	void (*run)(struct disk_task *task); /* on the thread */
	/* Afterwards, on the loop. It may free the task, or submit it again. */
	void (*done)(struct disk_task *task);

	/* private */
	struct disk_task *prev;
	struct disk_task *next;
};

/** Return: 0 or an errno. */
int disk_thread_create(uv_loop_t *loop, struct disk_thread **ret);

/**
 * No `done` follows. Accepts NULL.
 *
 * Return: false if tasks were left. The thread cannot be stopped then, so the process should end,
 * and free nothing that those tasks use.
 */
bool disk_thread_close(struct disk_thread *thread);

/** Until its `done`, @task and whatever its `run` changes belong to the thread. */
void disk_thread_submit(struct disk_thread *thread, struct disk_task *task);

bool disk_thread_is_busy(const struct disk_thread *thread);

/**
 * Block until every task is done, with those that they lead to.
 *
 * Return: false if one has taken over @wait_ns. Until it is done, later calls do not wait.
 */
bool disk_thread_finish(struct disk_thread *thread, int64_t wait_ns);
