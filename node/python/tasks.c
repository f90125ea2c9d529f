// SPDX-License-Identifier: MIT
#include "node/python/tasks.h"

#include <sys/param.h>

#include "base/text.h"
#include "node/python/lookup.h"

#define WORD sizeof(uint64_t)
#define FUTURE_FINISHED 2
#define GATHERS_MAX 8	       /* inside each other */
#define CYTHON_AWAITED_FIRST 5 /* words after the header */
#define CYTHON_AWAITED_LAST 8

/* The structs of _asynciomodule.c are in no header. These count words. */
enum future_word {
	FUTURE_LOOP,
	FUTURE_FIRST_CALLBACK,
	FUTURE_EXCEPTION = 4,
	FUTURE_STATE_FIRST = 8, /* where that is depends on the release, even within 3.10 */
	FUTURE_STATE_LAST = 12
};
enum task_word {
	TASK_WAITER,
	TASK_COROUTINE,
	TASK_NAME,
	TASK_CONTEXT,
	TASK_RING
};

/* Where a function of the library keeps futures: in a local, or in an attribute of that. */
struct future_holder {
	const char *file;
	const char *function;
	const char *local;
	const char *attribute;
};

/* Each awaits a future of its own, which a callback of the real ones completes. */
static const struct future_holder waiters[] = {
	{ "/asyncio/tasks.py", "wait_for", "fut", NULL }, /* up to 3.11 */
	{ "/asyncio/tasks.py", "_cancel_and_wait", "fut", NULL },
	{ "/asyncio/tasks.py", "_wait", "fs", NULL },
	{ "/asyncio/taskgroups.py", "__aexit__", "self", "_tasks" },
	{ "/asyncio/taskgroups.py", "_aexit", "self", "_tasks" },
};

static const struct future_holder runners[] = {
	{ "/asyncio/base_events.py", "run_until_complete", "future", NULL },
	{ "/asyncio/runners.py", "run", "task", NULL }, /* from 3.11 */
};

/* The word at @index among those that follow the header of @object. */
static uint64_t body_word(struct python_reader *python, uint64_t object, uint64_t index)
{
	return python_word(python, object + python->offsets->object_size + index * WORD);
}

static uint64_t module_global(struct python_reader *python, const char *module_name,
			      const char *name, uint64_t hints[2])
{
	const struct python_offsets *offsets = python->offsets;
	struct python_items items = python_dict_items(
		python,
		python_word(python, python->main_interpreter + offsets->interpreter_modules));
	uint64_t module = python_item_named(python, &items, module_name, &hints[0]);

	items = python_dict_items(python, python_word(python, module + offsets->module_dict));
	return python_item_named(python, &items, name, &hints[1]);
}

static uint64_t held_by(struct python_reader *python, const struct python_call *call,
			const struct future_holder *holders, size_t count)
{
	for_each_item(holder, holders, count) {
		if (!python_call_is(call, holder->file, holder->function))
			continue;

		uint64_t object = python_follow_local(python, call, holder->local);

		return holder->attribute ? python_follow(python, object, holder->attribute)
					 : object;
	}
	return 0;
}

static void add(struct python_reader *python, struct python_objects *objects, uint64_t object)
{
	objects->is_cut |= objects->count == TASKS_MAX;
	if (object && objects->count < TASKS_MAX)
		arena_push(python->arena, objects->items, objects->count, object);
}

static void add_futures(struct task_reader *reader, struct python_objects *objects, uint64_t object)
{
	struct python_objects members = python_members(reader->python, object, TASKS_MAX);

	for_each_item(member, members.items, members.count)
		add(reader->python, objects, *member);
	objects->is_cut |= members.is_cut;
	if (!members.count)
		add(reader->python, objects, object);
}

struct python_objects tasks_of_future(struct task_reader *reader, uint64_t future)
{
	struct python_objects objects = { 0 };
	bool has_gathers = true;

	add_futures(reader, &objects, future);
	for (int depth = 0; has_gathers && depth < GATHERS_MAX; depth++) {
		struct python_objects outer = objects;

		objects = (struct python_objects){ 0 };
		has_gathers = false;
		for_each_item(item, outer.items, outer.count) {
			if (!text_equal(python_type_name(reader->python, *item),
					"_GatheringFuture")) {
				add(reader->python, &objects, *item);
				continue;
			}
			add_futures(reader, &objects,
				    python_follow(reader->python, *item, "_children"));
			has_gathers = true;
		}
		objects.is_cut |= outer.is_cut;
	}
	return objects;
}

struct python_objects task_awaited(struct task_reader *reader, const struct python_task *task)
{
	uint64_t held = task->call_count
				? held_by(reader->python, task->calls, waiters, ARRAY_SIZE(waiters))
				: 0;

	return tasks_of_future(reader, held ?: task->waiter);
}

uint64_t tasks_main_future(struct python_reader *python, const struct python_call *calls,
			   uint32_t count)
{
	for_each_item(call, calls, count) {
		uint64_t future = held_by(python, call, runners, ARRAY_SIZE(runners));

		if (future)
			return future;
	}
	return 0;
}

static bool is_c_task(const struct task_reader *reader, uint64_t object)
{
	uint64_t type = python_type(reader->python, object);

	for (int depth = 0; type && depth < TYPE_BASES_MAX; depth++) {
		if (type == reader->task_type)
			return true;
		type = python_word(reader->python, type + reader->python->offsets->type_base);
	}
	return false;
}

/* It adds done_cb(). Cython's functions begin as C ones do, with their PyMethodDef. */
bool task_stops_uvloop(struct task_reader *reader, uint64_t task)
{
	struct python_reader *python = reader->python;
	uint64_t callback =
		is_c_task(reader, task) ? body_word(python, task, FUTURE_FIRST_CALLBACK) : 0;

	return text_ends_with(python_type_name(reader->python, callback),
			      "cython_function_or_method") &&
	       text_equal(
		       python_c_string(python, python_word(python, body_word(python, callback, 0))),
		       "done_cb");
}

void task_reader_init(struct task_reader *reader, struct python_reader *python)
{
	const struct python_offsets *offsets = python->offsets;
	uint64_t task = module_global(python, "_asyncio", "Task", python->runtime->task_hints[0]);
	uint64_t future = python_word(python, task + offsets->type_base);

	/* From 3.13, a word of flags comes first. */
	*reader = (struct task_reader){
		.python = python,
		.task_type = task,
		.own_part = python_word(python, future + offsets->type_basic_size) +
			    (python->runtime->minor >= 13 ? WORD : 0),
	};
}

uint64_t tasks_running_loop(struct python_reader *python, uint64_t state)
{
	const struct python_offsets *offsets = python->offsets;

	if (offsets->thread_size)
		return python_word(python, state + offsets->thread_size + offsets->thread_loop);

	struct python_items items =
		python_dict_items(python, python_word(python, state + offsets->thread_dict));
	uint64_t found = python_item_named(python, &items, "__asyncio_running_event_loop__", NULL);

	/* Up to 3.11 it is wrapped, with the ID of the process. */
	return found && python->runtime->minor <= 11 ? body_word(python, found, 0) : found;
}

static void add_ring(struct task_reader *reader, struct python_objects *tasks, uint64_t head)
{
	uint64_t node = python_word(reader->python, head);

	/* A task that ends meanwhile leaves a link of 0. */
	for (int count = 0; node && node != head && count <= TASKS_MAX && !tasks->is_cut; count++) {
		add(reader->python, tasks, node - TASK_RING * WORD - reader->own_part);
		node = python_word(reader->python, node);
	}
}

struct python_objects tasks_list(struct task_reader *reader, const struct python_thread *threads,
				 uint32_t count)
{
	struct python_reader *python = reader->python;
	const struct python_offsets *offsets = python->offsets;
	const char *name = python->runtime->minor >= 12 ? "_scheduled_tasks" : "_all_tasks";
	uint64_t weak_set =
		module_global(python, "asyncio.tasks", name, python->runtime->task_hints[1]);
	struct python_objects tasks =
		python_members(python, python_follow(python, weak_set, "data"), TASKS_MAX);

	for_each_item(task, tasks.items, tasks.count)
		*task = body_word(python, *task, 0); /* of the weak reference */
	/* From 3.14 that set has only the tasks that are written in Python. */
	for_each_item(thread, threads, offsets->thread_tasks ? count : 0)
		if (thread->state)
			add_ring(reader, &tasks,
				 thread->state + offsets->thread_size + offsets->thread_tasks);
	return tasks;
}

/* The frame of a coroutine or generator of any kind, or 0 if that is not suspended. */
static uint64_t suspended_frame(struct python_reader *python, uint64_t generator)
{
	const struct python_offsets *offsets = python->offsets;
	int minor = python->runtime->minor;
	uint64_t frame = generator + offsets->generator_frame;

	if (minor <= 10)
		frame = python_word(python, frame);
	if (minor == 9) {
		bool has_begun =
			(int32_t)python_field(python, frame + offsets->frame_instruction, 4) >= 0;

		return has_begun && python_word(python, frame + offsets->frame_stack_top) ? frame
											  : 0;
	}

	int8_t state;

	if (python_read(python, (minor == 10 ? frame : generator) + offsets->generator_state,
			sizeof(state), &state))
		return 0;
	return state > offsets->state_created && state < offsets->state_running ? frame : 0;
}

/* What a suspended frame awaits is on top of its stack of values. */
static uint64_t awaited_by(struct python_reader *python, uint64_t frame)
{
	const struct python_offsets *offsets = python->offsets;
	uint64_t top = offsets->frame_stack_top
			       ? python_word(python, frame + offsets->frame_stack_top)
		       : offsets->frame_stack ? python_word(python, frame + offsets->frame_stack)
					      : frame + offsets->frame_locals;

	if (offsets->frame_stack_depth)
		top += python_field(python, frame + offsets->frame_stack_depth, 4) * WORD;
	/* From 3.15 an index lies above it. */
	top -= python->runtime->minor >= 15 ? 2 * WORD : WORD;
	return python_word(python, top) & ~PYTHON_REFERENCE_TAGS;
}

static bool has_frame(const char *type)
{
	return text_equal(type, "coroutine") || text_equal(type, "generator") ||
	       text_equal(type, "async_generator");
}

/* Each of these begins with the object that it stands for. */
static bool is_wrapper(const char *type)
{
	return text_equal(type, "async_generator_asend") || text_equal(type, "coroutine_wrapper") ||
	       text_equal(type, "async_generator_athrow") || text_equal(type, "anext_awaitable");
}

/* A coroutine of Cython has no frame. Where it keeps what it awaits differs between releases. */
static uint64_t awaited_by_cython(struct task_reader *reader, uint64_t coroutine)
{
	for (uint64_t index = CYTHON_AWAITED_FIRST; index <= CYTHON_AWAITED_LAST; index++) {
		uint64_t object = body_word(reader->python, coroutine, index);

		if (strstr(python_type_name(reader->python, object),
			   "coroutine")) /* or a wrapper of one */
			return object;
	}
	return 0;
}

static bool read_calls(struct task_reader *reader, uint64_t object, struct python_task *task)
{
	struct python_reader *python = reader->python;
	const struct python_offsets *offsets = python->offsets;
	struct python_frame frames[TASK_FRAMES_MAX], *end = frames + TASK_FRAMES_MAX, *first = end;

	for (int steps = 0; steps < 3 * TASK_FRAMES_MAX; steps++) {
		const char *type = python_type_name(reader->python, object);
		uint64_t frame = has_frame(type) ? suspended_frame(python, object) : 0;

		if (is_wrapper(type)) {
			object = body_word(python, object, 0);
			continue;
		}
		if (text_starts_with(type, "_cython_") && text_ends_with(type, ".coroutine")) {
			object = awaited_by_cython(reader, object);
			continue;
		}
		if (has_frame(type) && !frame && first == end)
			return false;
		task->is_too_deep = frame && first == frames;
		if (!frame || task->is_too_deep)
			break;
		*--first = (struct python_frame){
			.address = frame,
			.code = python_word(python, frame + offsets->frame_code) &
				~PYTHON_REFERENCE_TAGS,
			.instruction = python_word(python, frame + offsets->frame_instruction),
		};
		object = awaited_by(python, frame);
	}
	if (first == end)
		return task->waiter &&
		       !text_equal(python_type_name(reader->python, task->waiter), "NoneType");
	task->calls = arena_new(python->arena, struct python_call, end - first);
	return task->calls &&
	       python_calls_from(python, first, end - first, task->calls, &task->call_count);
}

/* From 3.12 a task that was given no name keeps only its number, until it is asked. */
static const char *name_of(struct python_reader *python, uint64_t name)
{
	struct variable number = { .is_real = false };

	if (python_number(python, name, &number) && !number.is_real)
		return arena_printf(python->arena, "Task-%lld", (long long)number.integer);
	return python_text(python, name) ?: "";
}

bool task_read(struct task_reader *reader, uint64_t address, struct python_task *ret)
{
	struct python_reader *python = reader->python;
	uint64_t own = address + reader->own_part, coroutine, name;

	*ret = (struct python_task){ 0 };
	if (is_c_task(reader, address)) {
		ret->loop = body_word(python, address, FUTURE_LOOP);
		ret->waiter = python_word(python, own + TASK_WAITER * WORD);
		coroutine = python_word(python, own + TASK_COROUTINE * WORD);
		name = python_word(python, own + TASK_NAME * WORD);
	} else if (text_equal(python_type_name(reader->python, address),
			      "Task")) { /* asyncio.tasks._PyTask */
		ret->loop = python_follow(python, address, "_loop");
		ret->waiter = python_follow(python, address, "_fut_waiter");
		coroutine = python_follow(python, address, "_coro");
		name = python_follow(python, address, "_name");
	} else {
		return false;
	}
	if (!read_calls(reader, coroutine, ret))
		return false;
	ret->name = name_of(python, name);
	return true;
}

/* Pointers are aligned, so the first word with this value is the state, and the flags follow it. */
static bool has_failed_unnoticed(struct python_reader *python, uint64_t future)
{
	for (int index = FUTURE_STATE_FIRST; index <= FUTURE_STATE_LAST; index++) {
		uint64_t word = body_word(python, future, index);

		/* From 3.14, two other flags come before the one that asks for it to be logged. */
		if ((uint32_t)word == FUTURE_FINISHED)
			return word >> (python->runtime->minor >= 14 ? 48 : 32) & 1;
	}
	return false;
}

bool future_failure(struct python_reader *python, uint64_t object, struct python_failure *ret)
{
	struct task_reader reader;

	*ret = (struct python_failure){ .task_name = "" };
	/* That of concurrent.futures keeps no record of whether it was asked. */
	if (python_is_instance(python, object, "Future")) {
		ret->exception = python_follow(python, object, "_exception");
		return true;
	}
	if (!python_is_instance(python, object, "_asyncio.Future"))
		return false;
	if (!body_word(python, object, FUTURE_EXCEPTION) || !has_failed_unnoticed(python, object))
		return true;
	ret->exception = body_word(python, object, FUTURE_EXCEPTION);
	task_reader_init(&reader, python);
	if (is_c_task(&reader, object))
		ret->task_name = name_of(
			python, python_word(python, object + reader.own_part + TASK_NAME * WORD));
	return true;
}
