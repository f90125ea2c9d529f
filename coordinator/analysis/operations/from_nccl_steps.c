// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/from_nccl_steps.h"

#include "base/hash.h"
#include "coordinator/analysis/operations/from_nccl_counters.h"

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

static bool is_inside(const struct communicator *own)
{
	for_each_item(end, own->ends, own->end_count)
		if (is_own_work(own, end) && end->by_gpu)
			return true;
	return own->is_running || nccl_steps_position(own).start == GPU_HAS_BEGUN;
}

/* Work that the host has only just posted changes the list of ends, and is no movement. */
static bool has_data_moved(const struct communicator *before, const struct communicator *after)
{
	for_each_item(now, after->ends, after->end_count) {
		const struct link_end *then = communicator_find_end(before, now);

		if (then && (then->base == now->base ? then->completed != now->completed
						     : then->completed < then->step_count))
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
			own->end_count || own->has_progress
				? gpu_state_communicator(first, own->hash)
				: NULL;

		if (before && has_data_moved(before, own)) {
			ret->first.gpu_steps |= 1;
			ret->last.gpu_steps = hash_number(ret->first.gpu_steps, 0) | 1;
			return;
		}
	}
}

/*
 * Nothing says which communicator serves which group. It must have the group's members, and as many
 * collectives from this one on as the group has unfinished: then this one is the group's oldest.
 */
static bool is_oldest_of(const struct nccl_links *links, const struct process_group *group,
			 const struct comm_group *view, uint32_t rank,
			 const struct communicator *own, const struct link_end *end)
{
	for_each_item(operation, view->pending, view->pending_count)
		if (operation->kind != OPERATION_COLLECTIVE)
			return false;
	return group && group->member_count == own->size && own->rank < own->size &&
	       end->peer < own->size && group_rank_at(group, own->rank) == rank &&
	       group_rank_at(group, end->peer) == nccl_links_rank(links, own, end->peer) &&
	       own->collectives - end->sequence + 1 == view->pending_total;
}

static bool has_not_begun_transfer(const struct nccl_links *links, const struct gpu_state *gpu,
				   const struct operation *transfer)
{
	bool has_one = false;

	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		for_each_item(end, own->ends, own->end_count) {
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
			  const struct awaited_operation *awaited)
{
	if (awaited->operation->kind != OPERATION_COLLECTIVE)
		return !awaited->batch_size && awaited->operation->peer >= 0 &&
		       has_not_begun_transfer(links, gpu, awaited->operation);
	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		struct step_position position = nccl_steps_position(own);

		if (position.start == GPU_HAS_NOT_BEGUN &&
		    is_oldest_of(links, process_groups_find(groups, awaited->group), awaited->group,
				 rank, own, position.end))
			return true;
	}
	return false;
}

/* With no list of operations, their order is not known. So all its work must wait for the GPU. */
static bool is_all_untouched(const struct gpu_state *gpu)
{
	for_each_item(own, gpu->communicators, gpu->communicator_count) {
		struct step_position position = nccl_steps_position(own);

		if (position.end && position.start != GPU_HAS_NOT_BEGUN)
			return false;
		for_each_item(end, own->ends, own->end_count)
			if (is_own_work(own, end) && !end->sequence && !end->is_untouched)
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
		awaited->gpu_start =
			has_begun ? GPU_HAS_BEGUN
			: is_counted || has_not_begun(links, groups, rank, gpu, awaited)
				? GPU_HAS_NOT_BEGUN
				: GPU_START_UNKNOWN;
	else if (has_begun)
		ret->unlisted = UNLISTED_BEGUN;
	else if (has_work)
		ret->unlisted = is_counted || is_all_untouched(gpu) ? UNLISTED_NOT_BEGUN
								    : UNLISTED_UNFINISHED;
	else if (links->is_behind && links->is_behind[rank])
		ret->unlisted = UNLISTED_NOT_BEGUN;
}
