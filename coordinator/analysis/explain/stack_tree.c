// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/stack_tree.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/ranks/lead_thread.h"
#include "coordinator/analysis/stacks/frame_class.h"

struct merger {
	struct stack_tree *merge;
	struct arena *arena;
	struct rank_table table;
	bool all_frames;
	struct index nodes; /* by parent and frame; a node's number is one more */
	struct index paths; /* by kind of thread and stack */
	struct index sites;
	uint32_t *leaves; /* by path */
	uint32_t leaf_count;
};

/* Return: the child of @parent with @key; or @parent itself if there is no room for it. */
static uint32_t descend(struct merger *merger, uint32_t parent, uint64_t key,
			const struct frame *frame, const char *title)
{
	struct stack_tree *merge = merger->merge;
	uint32_t number = index_find(&merger->nodes, hash_number(key, parent));

	if (number != INDEX_NONE)
		return number + 1;
	merge->is_cut |= merge->node_count == STACK_TREE_NODES_MAX;
	if (merge->is_cut || merger->arena->failed ||
	    !arena_append(merger->arena, merge->nodes, merge->node_count))
		return parent;
	index_add(&merger->nodes, merger->arena, hash_number(key, parent));

	uint32_t child = merge->node_count - 1;
	struct stack_tree_node *above = &merge->nodes[parent];

	merge->nodes[child] =
		(struct stack_tree_node){ .frame = frame, .title = title, .parent = parent };
	*(above->last_child ? &merge->nodes[above->last_child].next_sibling : &above->first_child) =
		child;
	above->last_child = child;
	return child;
}

static bool is_main_thread(const struct process *process, const struct thread *thread)
{
	return thread->count ? thread->owner == OWNER_CHILD_MAIN : thread->tid == process->pid;
}

/* Threads of a pool differ only in a number at the end of their names. */
static const char *title_of(struct arena *arena, const struct process *process,
			    const struct thread *thread)
{
	const char *name = *thread->activity->python_name ? thread->activity->python_name
							  : thread->activity->name;
	const char *owner = process->role == PROCESS_CHILD || thread->owner != OWNER_SELF
				    ? "child process: "
			    : process->role == PROCESS_ORPHAN ? "orphan: "
			    : process->role == PROCESS_DRIVER ? "driver: "
			    : process->role == PROCESS_HELPER ? "helper: "
							      : "";
	int length = strlen(name);

	if (is_main_thread(process, thread))
		return arena_printf(arena, "%smain thread", owner);
	while (length > 1 && isdigit((unsigned char)name[length - 1]))
		length--;
	return arena_printf(arena, "%sthread %.*s%s", owner, length, name, name[length] ? "*" : "");
}

static uint32_t add_frames(struct merger *merger, uint32_t node, const struct stack *stack)
{
	for (uint32_t i = stack ? stack->frame_count : 0; i-- > 0;) {
		const struct frame *frame = &stack->frames[i];
		uint64_t key = hash_text(frame->kind, frame->function);

		key = frame->kind == FRAME_NATIVE ? hash_text(key, text_basename(frame->module))
						  : hash_text(key, frame->file);
		if (merger->all_frames || !stack_folds_frame(stack, i))
			node = descend(merger, node, hash_number(key, frame->line), frame, "");
	}
	return node;
}

static uint32_t add_path(struct merger *merger, const char *title, const struct stack *stack)
{
	return add_frames(merger, descend(merger, 0, hash_text(0, title), NULL, title), stack);
}

/* A coroutine takes the place of what the event loop's caller has called. */
static uint32_t add_thread_path(struct merger *merger, const char *title,
				const struct stack_info *info)
{
	if (!info->loop_stack)
		return add_path(merger, title, info->stack);

	struct stack outer = *info->loop_stack;
	const struct frame *caller = stack_infos_get(merger->table.infos, outer.id)->place;
	uint32_t skipped = caller && !merger->all_frames ? caller - outer.frames : 0;

	outer.frames += skipped;
	outer.frame_count -= skipped;
	return add_frames(merger, add_path(merger, title, &outer), info->stack);
}

static void add_thread(struct merger *merger, const struct process *process,
		       const struct thread *thread)
{
	const struct activity *activity = thread->activity;
	uint64_t key =
		hash_number(activity->stack_id,
			    2 * (thread->owner == OWNER_SELF ? process->role : PROCESS_CHILD) +
				    is_main_thread(process, thread));

	if (activity->coroutine_count)
		key = hash_number(key, activity->coroutines->stack_id);

	uint32_t path = index_add(&merger->paths, merger->arena,
				  hash_text(hash_text(key, activity->name), activity->python_name));

	if (path == merger->leaf_count &&
	    arena_append(merger->arena, merger->leaves, merger->leaf_count))
		merger->leaves[path] =
			add_thread_path(merger, title_of(merger->arena, process, thread),
					rank_table_stack_info(&merger->table, thread));
	if (merger->arena->failed)
		return;

	struct stack_tree_node *leaf = &merger->merge->nodes[merger->leaves[path]];

	leaf->own_count += thread->count ?: 1;
	if (process_has_rank(process))
		rankset_append(&leaf->own_ranks, merger->arena, process->rank);
}

/* Flight Recorder dumps have no threads, but may say from where each operation was issued. */
static void add_oldest_operation(struct merger *merger, uint32_t rank,
				 const struct recorder *recorder)
{
	const struct operation *oldest = NULL;

	for_each_item(group, recorder->groups, recorder->group_count)
		if (group->pending_count && (!oldest || group->pending->order < oldest->order))
			oldest = group->pending;

	const struct stack *stack =
		dictionary_stack(&merger->table.capture->dictionary, oldest ? oldest->stack_id : 0);

	if (!stack)
		return;

	uint32_t leaf = add_path(merger, "oldest unfinished operation", stack);

	merger->merge->nodes[leaf].own_count++;
	rankset_append(&merger->merge->nodes[leaf].own_ranks, merger->arena, rank);
}

static void add_process(struct merger *merger, const struct process *process)
{
	const struct sample *sample = process ? process_best_sample(process) : NULL;

	if (sample && !sample->thread_count && sample->recorder)
		add_oldest_operation(merger, process->rank, sample->recorder);
	for_each_any_thread(thread, sample)
		add_thread(merger, process, thread);
}

static void add_to_class(struct merger *merger, uint32_t rank)
{
	const struct sample *sample = merger->table.ranks[rank].last;
	struct stack_tree *merge = merger->merge;

	if (!sample || !sample->thread_count)
		return;

	const struct stack_info *info = rank_table_stack_info(
		&merger->table, rank_entry_lead(&merger->table.ranks[rank], sample));
	uint32_t number =
		info->stack ? index_add(&merger->sites, merger->arena, info->site) : INDEX_NONE;

	if (number == merge->class_count &&
	    arena_append(merger->arena, merge->classes, merge->class_count))
		merge->classes[number] = (struct stack_class){ .stack = info->stack,
							       .place = info->place,
							       .call = info->call.name };
	if (number < merge->class_count)
		rankset_append(&merge->classes[number].ranks, merger->arena, rank);
}

/* Give @node the ranks and threads of its children, which have those of theirs. */
static void sum_up(struct stack_tree *merge, struct arena *arena, struct stack_tree_node *node)
{
	size_t count = node->own_ranks.range_count;

	node->thread_count = node->own_count;
	for (uint32_t i = node->first_child; i; i = merge->nodes[i].next_sibling) {
		node->thread_count += merge->nodes[i].thread_count;
		count += merge->nodes[i].ranks.range_count;
	}
	if (node->first_child && node->first_child == node->last_child && !node->own_count) {
		node->ranks = merge->nodes[node->first_child].ranks;
		return;
	}

	_cleanup_(freep) struct rank_range *ranges = calloc(count + 1, sizeof(*ranges));

	arena->failed |= !ranges;
	if (!ranges)
		return;
	count = 0;
	for_each_item(range, node->own_ranks.ranges, node->own_ranks.range_count)
		ranges[count++] = *range;
	for (uint32_t i = node->first_child; i; i = merge->nodes[i].next_sibling)
		for_each_item(range, merge->nodes[i].ranks.ranges,
			      merge->nodes[i].ranks.range_count)
			ranges[count++] = *range;
	node->ranks = rankset_of_ranges(arena, ranges, count);
}

int stack_tree_make(const struct capture *capture, bool all_frames, struct arena *arena,
		    struct stack_tree *ret)
{
	struct merger merger = { .merge = ret, .arena = arena, .all_frames = all_frames };

	*ret = (struct stack_tree){ 0 };
	if (rank_table_init(&merger.table, capture, arena) ||
	    !arena_append(arena, ret->nodes, ret->node_count))
		return -ENOMEM;
	ret->nodes->title = "";
	lead_threads_find(&merger.table);

	for (uint32_t rank = 0; rank < merger.table.rank_count; rank++) {
		add_to_class(&merger, rank);
		add_process(&merger, merger.table.ranks[rank].process);
		for (const struct process *child = rank_table_next_child(&merger.table, rank, NULL);
		     child; child = rank_table_next_child(&merger.table, rank, child))
			add_process(&merger, child);
	}
	for_each_item(process, capture->processes, capture->process_count)
		if (!process_has_rank(process))
			add_process(&merger, process);
	for (uint32_t i = ret->node_count; i-- > 0 && !arena->failed;)
		sum_up(ret, arena, &ret->nodes[i]);
	return arena->failed ? -ENOMEM : 0;
}
