// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/from_nccl_steps.h"

#include "base/hash.h"
#include "coordinator/analysis/operations/from_nccl_counters.h"

/* NCCL begins each piece of work at a multiple of at most so many steps. */
#define BASE_ROUNDING_STEPS 4

/* A process can also send for other GPUs of its host, through its own adapter. */
static bool is_own_work(const struct communicator *own, const struct link_end *end)
{
	return end->rank == own->rank && end->by_gpu < end->step_count;
}

struct step_position nccl_steps_position(const struct communicator *own)
{
	const struct link_end *oldest = NULL, *untouched = NULL;

	for_each_item(end, own->ends, own->end_count)
		if (is_own_work(own, end) && end->sequence &&
		    (!oldest || end->sequence < oldest->sequence))
			oldest = end;
	for_each_item(end, own->ends, oldest ? own->end_count : 0) {
		if (end->rank != own->rank || end->sequence != oldest->sequence)
			continue;
		if (end->by_gpu)
			return (struct step_position){ end, GPU_HAS_BEGUN };
		untouched = end->is_untouched && own->has_all_ends ? end : untouched;
	}
	return (struct step_position){ untouched ?: oldest,
				       untouched ? GPU_HAS_NOT_BEGUN : GPU_START_UNKNOWN };
}

bool nccl_steps_may_wait_in_transfer(const struct communicator *own)
{
	for_each_item(end, own->ends, own->end_count)
		if (is_own_work(own, end) && !end->sequence && !end->is_untouched)
			return true;
	return false;
}

static bool lacks_data(const struct communicator *own)
{
	struct step_position position = nccl_steps_position(own);

	for_each_item(end, own->ends, position.start == GPU_HAS_BEGUN ? own->end_count : 0)
		if (!end->is_send && end->sequence == position.end->sequence &&
		    end->by_gpu == end->completed && end->completed < end->offered)
			return true;
	return false;
}

static bool is_inside(const struct communicator *own)
{
	for_each_item(end, own->ends, own->end_count)
		if (is_own_work(own, end) && end->by_gpu)
			return true;
	return own->is_running || nccl_steps_position(own).start == GPU_HAS_BEGUN;
}

/* Work that the host has only just posted adds an end, and is no movement. */
static bool has_end_moved(const struct link_end *then, const struct link_end *now)
{
	if (now->base == then->base)
		return now->completed != then->completed;
	return then->completed < then->step_count || now->completed ||
	       now->base >= then->base + then->step_count + BASE_ROUNDING_STEPS;
}

static bool has_data_moved(const struct communicator *before, const struct communicator *after)
{
	for_each_item(then, before->ends, before->end_count) {
		const struct link_end *now =
			communicator_find_end(after, then, then - before->ends);

		if (now ? has_end_moved(then, now)
			: after->has_all_ends && then->completed < then->step_count)
			return true;
	}
	return before->has_progress && after->has_progress && before->finished != after->finished;
}

void nccl_steps_read_marks(const struct rank_table *table, uint32_t rank,
			   struct rank_operations *ret)
{
	const struct gpu_state *first = nccl_counters_earliest(table, rank);
	const struct gpu_state *last = nccl_counters_latest(table, rank);

	for (uint32_t i = 0; first != last && i < last->communicator_count; i++) {
		const struct communicator *own = &last->communicators[i];
		const struct communicator *before =
			own->has_all_ends || own->end_count || own->has_progress
				? gpu_state_communicator(first, own->hash)
				: NULL;

		if (before && has_data_moved(before, own)) {
			ret->first.gpu_steps |= 1;
			ret->last.gpu_steps = hash_number(ret->first.gpu_steps, 0) | 1;
			return;
		}
	}
}

/* Nothing says which communicator serves which group, except that they have the same members. */
static bool may_serve(const struct nccl_links *links, const struct process_group *group,
		      uint32_t rank, const struct communicator *own, const struct link_end *end)
{
	return group && group->member_count == own->size && own->rank < own->size &&
	       end->peer < own->size && group_rank_at(group, own->rank) == rank &&
	       group_rank_at(group, end->peer) == nccl_links_rank(links, own, end->peer);
}

static bool has_only_collectives(const struct comm_group *view)
{
	for_each_item(operation, view->pending, view->pending_count)
		if (operation->kind != OPERATION_COLLECTIVE)
			return false;
	return true;
}

/*
 * A collective for which a GPU needs only NVLink has no ends, and the GPU may be waiting in it. So
 * the communicator must have as many collectives from the untouched one on as the group has
 * unfinished, and each busy group with the same members must have such a communicator of its own.
 */
static bool has_not_begun_collective(const struct nccl_links *links,
				     const struct process_groups *groups, uint32_t rank,
				     const struct gpu_state *gpu,
				     const struct rank_operations *operations)
{
	const struct comm_group *awaited = operations->awaited.group;
	const struct process_group *group = process_groups_find(groups, awaited);
	const struct communicator *match = NULL;
	const struct link_end *end = NULL;
	uint32_t untouched_count = 0, busy_count = 0;

	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		struct step_position position = nccl_steps_position(own);

		if (position.start != GPU_HAS_NOT_BEGUN ||
		    !may_serve(links, group, rank, own, position.end))
			continue;
		untouched_count++;
		if (own->collectives - position.end->sequence + 1 == awaited->pending_total) {
			match = own;
			end = position.end;
		}
	}
	for_each_item(view, operations->groups, match ? operations->group_count : 0)
		busy_count += view->pending_count && comm_group_is_on_gpu(view) &&
			      view->pending->kind == OPERATION_COLLECTIVE &&
			      may_serve(links, process_groups_find(groups, view), rank, match, end);
	return match && has_only_collectives(awaited) && untouched_count >= busy_count;
}

static bool is_unsent_transfer(const struct communicator *own, const struct link_end *end)
{
	return end->is_send && !end->sequence && end->rank == own->rank &&
	       end->by_gpu == end->step_count && end->completed < end->step_count;
}

static bool has_not_begun_transfer(const struct nccl_links *links, const struct gpu_state *gpu,
				   const struct operation *transfer)
{
	bool has_one = false;

	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		for_each_item(end, own->ends, own->end_count) {
			/* Sends of one channel take turns, so the GPU may wait for this one's. */
			if (transfer->kind == OPERATION_SEND && is_unsent_transfer(own, end))
				return false;
			if (!is_own_work(own, end) || end->sequence ||
			    end->is_send != (transfer->kind == OPERATION_SEND) ||
			    nccl_links_rank(links, own, end->peer) != (uint32_t)transfer->peer)
				continue;
			if (!end->is_untouched || !own->has_all_ends)
				return false;
			has_one = true;
		}
	}
	return has_one;
}

static bool has_not_begun(const struct nccl_links *links, const struct process_groups *groups,
			  uint32_t rank, const struct gpu_state *gpu,
			  const struct rank_operations *operations)
{
	const struct awaited_operation *awaited = &operations->awaited;

	if (awaited->operation->kind == OPERATION_COLLECTIVE)
		return has_not_begun_collective(links, groups, rank, gpu, operations);
	return !awaited->batch_size && awaited->operation->peer >= 0 &&
	       has_not_begun_transfer(links, gpu, awaited->operation);
}

/* With no list of operations, their order is not known. So all its work must wait for the GPU. */
static bool is_all_untouched(const struct gpu_state *gpu)
{
	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		struct step_position position = nccl_steps_position(own);

		if ((position.end && position.start != GPU_HAS_NOT_BEGUN) ||
		    nccl_steps_may_wait_in_transfer(own))
			return false;
	}
	return true;
}

void nccl_steps_read_start(const struct rank_table *table, const struct nccl_links *links,
			   const struct process_groups *groups, uint32_t rank,
			   struct rank_operations *ret)
{
	const struct gpu_state *gpu = nccl_counters_latest(table, rank);
	struct awaited_operation *awaited = &ret->awaited;
	bool has_work = false, is_counted = true, has_begun = false;

	for (uint32_t i = 0; gpu && i < gpu->communicator_count; i++)
		ret->lacks_data |= lacks_data(&gpu->communicators[i]);
	if (!gpu || awaited->gpu_start != GPU_START_UNKNOWN || awaited->is_stale ||
	    ret->first.gpu_steps != ret->last.gpu_steps)
		return;
	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		if (own->network_error || own->is_aborted)
			return;
		for_each_item(end, own->ends, own->end_count)
			has_work |= is_own_work(own, end);
		is_counted &= own->has_progress || own->size < 2;
		has_begun |= is_inside(own);
	}
	is_counted &= gpu->communicators->has_progress;
	if (awaited_is_on_gpu(awaited))
		awaited->gpu_start = has_begun ? GPU_HAS_BEGUN
				     : is_counted || has_not_begun(links, groups, rank, gpu, ret)
					     ? GPU_HAS_NOT_BEGUN
					     : GPU_START_UNKNOWN;
	else if (has_begun)
		ret->unlisted = UNLISTED_BEGUN;
	else if (has_work)
		ret->unlisted = is_counted || is_all_untouched(gpu) ? UNLISTED_NOT_BEGUN
								    : UNLISTED_UNFINISHED;
	else if (links->is_behind && links->is_behind[rank])
		ret->unlisted = UNLISTED_NOT_BEGUN;
	/* Links show nothing of an earlier exchange over NVLink, in which the GPU may wait. */
	ret->may_have_unlisted |= ret->unlisted == UNLISTED_NOT_BEGUN && !is_counted;
}
