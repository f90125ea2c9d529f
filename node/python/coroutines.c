// SPDX-License-Identifier: MIT
#include "node/python/coroutines.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/python/exceptions.h"

#define NODES_MAX (2 * TASKS_MAX) /* those that are awaited count even if the list was cut */
#define LINKS_MAX (4 * TASKS_MAX) /* from a task to one that it awaits, in a process */

struct task_node {
	struct python_task task;
	uint64_t address;
	struct task_node **awaited; /* oldest first */
	uint32_t awaited_count;
	struct task_node *parent; /* the task whose frames follow its own */
	bool is_suspended;
	bool is_awaited;
	bool is_placed;
};

/* Tasks with the same stack. */
struct task_group {
	const struct task_node *first;
	uint32_t count;
	bool is_main; /* the loop runs until they have ended */
	bool is_users;
};

/* The tasks of one loop. */
struct task_groups {
	struct arena *arena;
	uint64_t loop;
	struct index keys;
	struct task_group *items;
	uint32_t count;
	bool is_main; /* what new groups are */
};

enum loop_kind {
	LOOP_NONE,
	LOOP_ASYNCIO,
	LOOP_UVLOOP
};

static enum loop_kind idle_loop_of(const struct thread *thread, const struct stack *stack)
{
	bool in_selector = false;

	if (thread->state == THREAD_RUNNING || thread->state == THREAD_UNKNOWN ||
	    thread->activity->holds_gil)
		return LOOP_NONE;
	for_each_item(frame, stack->frames, stack->frame_count) {
		if (frame->kind == FRAME_NATIVE && strstr(frame->module, "/uvloop/loop."))
			return LOOP_UVLOOP;
		if (frame->kind != FRAME_PYTHON)
			continue;
		if (in_selector)
			return text_equal(frame->function, "_run_once") ? LOOP_ASYNCIO : LOOP_NONE;
		in_selector = text_ends_with(frame->file, "/selectors.py");
		if (!in_selector)
			break;
	}
	return LOOP_NONE;
}

/* Names of the form Task-N are in the order of their making. */
static int compare_ages(const void *a, const void *b)
{
	const struct task_node *one = *(struct task_node *const *)a;
	const struct task_node *other = *(struct task_node *const *)b;

	return array_order(strlen(one->task.name), strlen(other->task.name))
		       ?: strcmp(one->task.name, other->task.name)
		       ?: array_order(one->address, other->address);
}

/* Return: the suspended task at @address, or NULL. */
static struct task_node *node_at(struct coroutine_reader *reader, uint64_t address)
{
	struct arena *arena = reader->python->arena;

	if (reader->found_count == NODES_MAX && index_find(&reader->nodes, address) == INDEX_NONE) {
		reader->is_cut = true;
		return NULL;
	}

	struct task_node *node = index_item(&reader->nodes, arena, address, sizeof(*node));

	if (node && !node->address) {
		node->address = address;
		node->is_suspended = task_read(&reader->tasks, address, &node->task) &&
				     arena_push(arena, reader->found, reader->found_count, node);
	}
	return node && node->is_suspended ? node : NULL;
}

static void link_awaited(struct coroutine_reader *reader, struct task_node *node,
			 struct python_objects futures)
{
	reader->is_cut |= futures.is_cut || futures.count >= reader->links_left;
	futures.count = futures.count < reader->links_left ? futures.count : reader->links_left;
	reader->links_left -= futures.count;
	for_each_item(future, futures.items, futures.count) {
		struct task_node *other = node_at(reader, *future);

		if (other &&
		    arena_push(reader->python->arena, node->awaited, node->awaited_count, other))
			other->is_awaited = true;
	}
	array_sort(node->awaited, node->awaited_count, compare_ages);
}

/* Link the tasks from the @first on, and so those that this finds. */
static void link_from(struct coroutine_reader *reader, uint32_t first)
{
	for (uint32_t i = first; i < reader->found_count && reader->links_left; i++) {
		struct task_node *node = reader->found[i];

		if (!node->task.is_too_deep)
			link_awaited(reader, node, task_awaited(&reader->tasks, &node->task));
	}
}

/* The main future's tasks are read first, so that no limit leaves them out. */
static void find_tasks(struct coroutine_reader *reader, uint64_t main_future,
		       const struct exception_reader *failures, struct task_node *ret_root)
{
	bool is_first = !reader->tasks.python;
	uint32_t known = reader->found_count;

	if (is_first)
		task_reader_init(&reader->tasks, reader->python);
	reader->links_left = LINKS_MAX;
	link_awaited(reader, ret_root, tasks_of_future(&reader->tasks, main_future));
	link_from(reader, known);
	if (!is_first)
		return;

	struct python_objects all =
		tasks_list(&reader->tasks, reader->threads, reader->context->sample->thread_count);

	known = reader->found_count;
	reader->is_cut |= all.is_cut;
	for_each_item(task, all.items, all.count)
		if (!node_at(reader, *task))
			python_read_failure(failures, *task);
	link_from(reader, known);
}

static void add_to_group(struct task_groups *groups, const struct task_node *leaf, uint64_t key,
			 bool is_users)
{
	uint32_t number = index_add(&groups->keys, groups->arena, key);

	if (number == groups->count)
		arena_push(groups->arena, groups->items, groups->count,
			   (struct task_group){ leaf, 0, groups->is_main, is_users });
	if (number < groups->count)
		groups->items[number].count++;
}

/*
 * Place @node under @parent, and all that it awaits under itself, unless they have a place.
 *
 * @key is a hash of the frames above, and is 0 if there are none.
 */
/* NOLINTNEXTLINE(misc-no-recursion): AWAITED_TASKS_DEPTH_MAX bounds it */
static bool place(struct task_groups *groups, struct task_node *node, struct task_node *parent,
		  uint64_t key, bool is_users, int depth)
{
	bool has_children = false;

	if (node->is_placed || node->task.loop != groups->loop || depth == AWAITED_TASKS_DEPTH_MAX)
		return false;
	node->is_placed = true;
	node->parent = parent;
	for_each_item(call, node->task.calls, node->task.call_count) {
		key = hash_number(hash_number(key, call->code->address), call->line);
		is_users = is_users || !frame_file_is_library(call->code->file);
	}
	for_each_item(other, node->awaited, node->awaited_count)
		has_children |= place(groups, *other, node, key, is_users, depth + 1);
	if (!has_children && key)
		add_to_group(groups, node, key, is_users);
	return true;
}

static void group_tasks(struct coroutine_reader *reader, const struct task_node *root,
			enum loop_kind kind, struct task_groups *groups)
{
	array_sort(reader->found, reader->found_count, compare_ages);
	groups->is_main = true;
	for_each_item(node, root->awaited, root->awaited_count)
		place(groups, *node, NULL, 0, false, 0);
	for_each_item(node, reader->found, kind == LOOP_UVLOOP ? reader->found_count : 0)
		if (!groups->count && (*node)->task.loop == groups->loop &&
		    task_stops_uvloop(&reader->tasks, (*node)->address))
			place(groups, *node, NULL, 0, false, 0);
	groups->is_main = false;
	/* What the first pass leaves awaits itself in a circle, or lies too deep. */
	for (int pass = 0; pass < 2; pass++)
		for_each_item(node, reader->found, reader->found_count)
			if (pass || !(*node)->is_awaited)
				place(groups, *node, NULL, 0, false, 0);
}

static uint64_t add_stack(struct coroutine_reader *reader, const struct task_node *leaf)
{
	struct stack stack = { .incomplete = "" };

	for (const struct task_node *node = leaf; node; node = node->parent) {
		if (node->task.is_too_deep)
			stack.incomplete = "the innermost coroutines are too deep";
		else if (!node->task.call_count)
			stack.incomplete = "a task runs compiled code, which has no frames";
		for_each_item(call, node->task.calls, node->task.call_count)
			arena_push(reader->python->arena, stack.frames, stack.frame_count,
				   python_call_frame(call));
	}

	const struct stack *kept = dictionary_add_stack(reader->context->dictionary, &stack);

	return kept ? kept->id : 0;
}
_Static_assert(AWAITED_TASKS_DEPTH_MAX *TASK_FRAMES_MAX <= STACK_FRAMES_MAX, "a stack must fit");

static void keep(struct coroutine_reader *reader, const struct task_group *group,
		 struct activity *activity)
{
	struct arena *arena = reader->context->arena;
	const char *name = group->first->task.name;
	uint64_t stack_id = activity->coroutine_count < ACTIVITY_COROUTINES_MAX
				    ? add_stack(reader, group->first)
				    : 0;

	if (stack_id)
		arena_push(arena, activity->coroutines, activity->coroutine_count,
			   (struct coroutine){ arena_text(arena, name, strlen(name)), stack_id,
					       group->count });
	reader->is_cut |= !stack_id;
}

void python_read_coroutines(struct coroutine_reader *reader, uint32_t index,
			    const struct stack *stack, const struct python_call *calls,
			    uint32_t count)
{
	const struct thread *thread = &reader->context->sample->threads[index];
	uint64_t state = reader->threads[index].state;
	enum loop_kind kind = state ? idle_loop_of(thread, stack) : LOOP_NONE;

	if (kind == LOOP_NONE)
		return;

	struct task_groups groups = { .arena = reader->python->arena,
				      .loop = tasks_running_loop(reader->python, state) };
	const struct exception_reader failures = { reader->context, reader->python,
						   thread->activity };
	struct task_node root = { 0 };

	if (!groups.loop)
		return;
	find_tasks(reader, tasks_main_future(reader->python, calls, count), &failures, &root);
	group_tasks(reader, &root, kind, &groups);
	/* First what the loop waits for, and within each kind the job's own code. */
	for (int order = 0; order < 4; order++)
		for_each_item(group, groups.items, groups.count)
			if (2 * !group->is_main + !group->is_users == order)
				keep(reader, group, thread->activity);
	/* From 3.14 a task that has ended is in no list, and only a variable leads to it. */
	for_each_item(group, groups.items, MIN(groups.count, ACTIVITY_COROUTINES_MAX))
		for (const struct task_node *node = group->first; node; node = node->parent)
			python_read_failures(&failures,
					     python_list_held(reader->python, node->task.calls,
							      node->task.call_count));
	if (reader->is_cut)
		evidence_add_gap(reader->context, "some asyncio tasks: there are too many", NULL);
}
