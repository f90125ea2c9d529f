/* SPDX-License-Identifier: MIT */
/*
 * asyncio's tasks, and the coroutines that are suspended in them.
 *
 * A task runs one coroutine, which awaits another, and so on down to a future. That future may
 * stand for other tasks, as in gather(). As in objects.h, what cannot be read comes back as 0.
 */
#pragma once

#include "node/python/interpreter.h"
#include "node/python/lookup.h"

#define TASKS_MAX 4096	    /* of a process, and of what one task awaits */
#define TASK_FRAMES_MAX 256 /* of one task; the outermost are kept, and the stack is incomplete */

/** For one sample, as the reader is. */
struct task_reader {
	struct python_reader *python;
	uint64_t task_type; /* _asyncio.Task, or 0 */
	uint64_t own_part;  /* the offset of what such a task has beyond a future */
};

struct python_task {
	uint64_t loop;
	const char *name;
	struct python_call *calls; /* innermost first; none for a coroutine of compiled code */
	uint32_t call_count;
	uint64_t waiter;  /* the future that it awaits */
	bool is_too_deep; /* it has more than TASK_FRAMES_MAX */
};

void task_reader_init(struct task_reader *reader, struct python_reader *python);

/** The event loop that the thread with the thread state @state runs. */
uint64_t tasks_running_loop(struct python_reader *python, uint64_t state);

/** The tasks of all loops, finished ones included. Some are kept by the @count @threads. */
struct python_objects tasks_list(struct task_reader *reader, const struct python_thread *threads,
				 uint32_t count);

/** Fill @ret from the object at @address. False unless that is a task, and is suspended. */
bool task_read(struct task_reader *reader, uint64_t address, struct python_task *ret);

/** The tasks and other futures that @task waits for. */
struct python_objects task_awaited(struct task_reader *reader, const struct python_task *task);

/** The futures that were given to gather(), if @future came from it; or else @future alone. */
struct python_objects tasks_of_future(struct task_reader *reader, uint64_t future);

/** The future whose end stops the loop that @count @calls run, if their variables name it. */
uint64_t tasks_main_future(struct python_reader *python, const struct python_call *calls,
			   uint32_t count);

/** True if uvloop's run_until_complete(), which has no Python frame, waits for @task. */
bool task_stops_uvloop(struct task_reader *reader, uint64_t task);

struct python_failure {
	uint64_t exception; /* 0, or None, if there is none */
	const char *task_name;
};

/** What @object has failed with, unless that has been read. False if it is no task or future. */
bool future_failure(struct python_reader *python, uint64_t object, struct python_failure *ret);
