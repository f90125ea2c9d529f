// SPDX-License-Identifier: MIT
#include "coordinator/logs/logged_ranks.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/logs/path_numbers.h"

const struct log_event *logged_rank_find(const struct logged_rank *rank, enum log_event_kind kind)
{
	for (uint32_t i = rank->event_count; i-- > 0;)
		if (rank->events[i]->kind == kind)
			return rank->events[i];
	return NULL;
}

const struct log_event *logged_rank_find_line(const struct logged_rank *rank,
					      enum watchdog_kind kind)
{
	for (uint32_t i = rank->event_count; i-- > 0;)
		if (log_event_is_watchdog(rank->events[i], kind))
			return rank->events[i];
	return NULL;
}

const struct log_event *logged_rank_timeout(const struct logged_rank *rank)
{
	for_each_event(event, rank)
		if (log_event_is_timeout(*event))
			return *event;
	return NULL;
}

/*
 * A launcher's number is the rank only if that launcher starts the ranks itself, on one host or as
 * srun and mpirun do. So it must agree with PyTorch's tags, and no two processes may share one.
 */
static bool are_hints_ranks(struct log_events *events)
{
	struct index owners = { 0 };

	for_each_writer(item, events) {
		const struct log_origin *origin = (*item)->origin;

		if (origin->hint < 0)
			continue;
		if (origin->has_several_tags || origin->has_launcher ||
		    (origin->tag >= 0 && origin->tag != origin->hint))
			return false;

		const struct log_origin **owner =
			origin->is_local ? index_item(&owners, &events->arena,
						      hash_number(origin->attempt, origin->hint),
						      sizeof(*owner))
					 : NULL;

		if (owner && *owner && *owner != origin)
			return false;
		if (owner)
			*owner = origin;
	}
	return true;
}

/* A task of srun is a rank or a whole host, and only a line with both numbers says which. */
static bool are_tasks_ranks(const struct log_events *events)
{
	for_each_writer(item, events)
		if ((*item)->origin->hint > 0 && !(*item)->origin->is_local &&
		    (*item)->origin->tag == (*item)->origin->hint)
			return true;
	return false;
}

static uint32_t find_rank(const struct log_writer *writer, bool trusts_hints, bool trusts_tasks)
{
	const struct log_origin *origin = writer->origin;

	if (writer->identity == WRITER_RANK || (writer->identity == WRITER_HINT && trusts_tasks))
		return writer->number;
	if (writer->identity == WRITER_HINT)
		return RANKS_MAX;
	if (origin->is_one_process && origin->tag >= 0 && !origin->has_several_tags)
		return origin->tag;
	if (origin->hint >= 0 && origin->hint < RANKS_MAX && trusts_hints &&
	    origin->group_rank_count <= 1 &&
	    (writer->event_count || trusts_tasks || origin->is_in_name || origin->is_local))
		return origin->hint;
	return writer->identity == WRITER_GROUP_RANK ? writer->number : RANKS_MAX;
}

/* A process ID names a rank only if one rank has it: IDs repeat from host to host. */
static void find_ranks_by_pid(struct log_events *events)
{
	struct index owners = { 0 };

	for_each_writer(item, events) {
		uint32_t pid = (*item)->pid ?: (*item)->origin->pid;
		uint32_t *owner = pid && (*item)->rank < RANKS_MAX
					  ? index_item(&owners, &events->arena, pid, sizeof(*owner))
					  : NULL;

		if (owner)
			*owner = !*owner || *owner == (*item)->rank + 1 ? (*item)->rank + 1
									: RANKS_MAX + 1;
	}
	for_each_writer(item, events) {
		const uint32_t *owner =
			(*item)->identity == WRITER_PID && (*item)->rank == RANKS_MAX
				? index_item(&owners, &events->arena, (*item)->number,
					     sizeof(*owner))
				: NULL;

		if (owner && *owner)
			(*item)->rank = *owner - 1;
	}
}

static bool is_unranked_dump(const struct log_writer *writer)
{
	return writer->rank == RANKS_MAX && writer->event_count == 1 &&
	       writer->events->kind == EVENT_STACKS;
}

static int compare_dumps(const void *a, const void *b)
{
	const struct log_writer *x = *(struct log_writer *const *)a;
	const struct log_writer *y = *(struct log_writer *const *)b;

	return array_order(x->number, y->number)
		       ?: array_order(x->events->moment.line, y->events->moment.line);
}

/* Saved stacks get the ranks that the names of their files give. Launchers start ranks in order. */
static void find_ranks_of_dumps(struct log_events *events, bool has_others,
				struct logged_ranks *ret)
{
	struct arena *arena = &events->arena;
	struct log_writer **dumps = NULL;
	struct ranked_path **sorted = NULL;
	uint32_t count = 0, sorted_count = 0;
	struct index ranks = { 0 };

	for_each_writer(item, events)
		if (is_unranked_dump(*item))
			arena_push(arena, dumps, count, *item);

	struct ranked_path *paths = count ? arena_new(arena, struct ranked_path, count) : NULL;

	for (uint32_t i = 0; paths && i < count; i++) {
		/* A number far beyond the count of the files is a process's, or a date. */
		paths[i] =
			(struct ranked_path){ .path = events->files[dumps[i]->file].path,
					      .world_size = MAX(ret->world_size, 2 * count + 8) };
		arena_push(arena, sorted, sorted_count, &paths[i]);
	}
	if (!paths || arena->failed)
		return;
	path_numbers_find_ranks(sorted, count, arena);

	bool are_named = true;

	for_each_item(path, paths, count)
		are_named &= !path->problem && index_add(&ranks, arena, path->rank) == path - paths;
	ret->are_stacks_counted = !are_named && !has_others;
	ret->has_unranked_stacks = !are_named && has_others;
	if (ret->are_stacks_counted)
		array_sort(dumps, count, compare_dumps);
	for (uint32_t i = 0; !ret->has_unranked_stacks && i < count; i++)
		dumps[i]->rank = are_named ? paths[i].rank : i;
}

static int compare_writers(const void *a, const void *b)
{
	return array_order((*(struct log_writer *const *)a)->rank,
			   (*(struct log_writer *const *)b)->rank);
}

static int compare_events(const void *a, const void *b)
{
	return array_order((*(struct log_event *const *)a)->moment.line,
			   (*(struct log_event *const *)b)->moment.line);
}

static void add_writer(struct logged_rank *rank, struct log_writer *writer, struct arena *arena)
{
	for_each_item(event, writer->events, writer->event_count) {
		if (event->kind == EVENT_TRACEBACK)
			event->traceback.lines_after =
				writer->line_count - event->traceback.lines_before;
		arena_push(arena, rank->events, rank->event_count, event);
	}
	rank->host = writer->host ?: rank->host ?: writer->origin->host;
	rank->pid = writer->pid			     ?: rank->pid ?: writer->origin->pid
		    ?: writer->identity == WRITER_PID ? writer->number : 0;
	if (writer->line_count && (!rank->writer || writer->last_line > rank->writer->last_line))
		rank->writer = writer;
}

void logged_ranks_find(struct log_events *events, struct logged_ranks *ret)
{
	bool trusts_hints = are_hints_ranks(events), has_others = false;
	bool trusts_tasks = trusts_hints && are_tasks_ranks(events);

	*ret = (struct logged_ranks){ .world_size = events->world_size,
				      .has_tags = events->has_tags };
	for_each_writer(item, events) {
		struct log_writer *writer = *item;

		writer->rank = find_rank(writer, trusts_hints, trusts_tasks);
		ret->has_group_ranks |= writer->identity == WRITER_GROUP_RANK &&
					writer->origin->tag < 0 && writer->origin->hint < 0;
		has_others |= writer->rank < RANKS_MAX && writer->event_count;
	}
	find_ranks_by_pid(events);
	find_ranks_of_dumps(events, has_others, ret);
	array_sort(events->writers, events->writer_count, compare_writers);
	for_each_writer(item, events) {
		if ((!ret->count || ret->ranks[ret->count - 1].rank != (*item)->rank) &&
		    !arena_push(&events->arena, ret->ranks, ret->count,
				(struct logged_rank){ .rank = (*item)->rank }))
			return;
		add_writer(&ret->ranks[ret->count - 1], *item, &events->arena);
	}
	for_each_item(rank, ret->ranks, ret->count)
		array_sort(rank->events, rank->event_count, compare_events);
}
