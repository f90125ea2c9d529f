/* SPDX-License-Identifier: MIT */
/*
 * The stacks of the coroutines that an idle event loop has suspended.
 *
 * The loop's own stack is the same whatever the program waits for. So each task that awaits no
 * other gets a stack: its own frames, then those of the task that awaits it, and so on outwards.
 *
 * It follows gather(), wait(), wait_for() and a TaskGroup, but not a gather() that is given
 * straight to uvloop's run_until_complete(). A loop that is running a callback gets no such stacks.
 * From 3.14, a task that was made by a thread which has ended is found only if another awaits it.
 * Subinterpreters and the variables of coroutines are not read.
 */
#pragma once

#include "node/evidence/evidence.h"
#include "node/python/tasks.h"

/* Tasks that await each other, in one stack. Further ones get a stack of their own. */
#define AWAITED_TASKS_DEPTH_MAX 64

/** For one sample. It starts as zeros, but for the members that the caller sets. */
struct coroutine_reader {
	const struct evidence_context *context;
	struct python_reader *python;
	const struct python_thread *threads; /* one for each thread of the sample */

	/* private */
	struct task_reader tasks;
	struct index nodes;	  /* by address */
	struct task_node **found; /* the suspended tasks of all loops */
	uint32_t found_count;
	uint32_t links_left;
	bool is_cut;
};

/**
 * Give the sample's thread @index its coroutines, if its @stack shows it idle in an event loop.
 *
 * Otherwise this reads nothing from the process. The thread's Python frames are the @count @calls.
 */
void python_read_coroutines(struct coroutine_reader *reader, uint32_t index,
			    const struct stack *stack, const struct python_call *calls,
			    uint32_t count);
