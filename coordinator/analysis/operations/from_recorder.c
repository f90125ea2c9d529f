// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/from_recorder.h"

#include <sys/param.h>

/* A rank's operations have few threads and backends, and each is asked about many times. */
struct known_answers {
	const char *backend;
	bool is_on_gpu;
	bool is_in_order;
	uint32_t tid;
	bool is_own;
};

/* The call that a rank's main thread has got to. */
struct recorder_caller {
	const struct thread_chain *chain;
	const struct stack_info *info;
	uint32_t peer;
	bool is_seen;
	bool is_uncertain;
	bool has_graphs;
	struct known_answers *known;
};

static const struct known_answers *know_backend(const struct recorder_caller *caller,
						const struct comm_group *group)
{
	struct known_answers *known = caller->known;

	if (known->backend != group->backend) {
		known->backend = group->backend;
		known->is_on_gpu = comm_group_is_on_gpu(group);
		known->is_in_order = library_backend_is(group->backend, BACKEND_IN_ORDER);
	}
	return known;
}

static bool runs_on_gpu(const struct recorder_caller *caller, const struct comm_group *group)
{
	return know_backend(caller, group)->is_on_gpu;
}

/* The older NCCL backend never retires what a graph has captured, or anything in blocking mode. */
static bool is_left_over(const struct recorder_caller *caller, const struct comm_group *group,
			 const struct operation *operation)
{
	enum call_kind kind = caller->info->call.kind;

	if (operation->state == OPERATION_UNTRACKED)
		return caller->is_seen && !(caller->info->marks & MARK_NCCL) &&
		       (kind == CALL_NONE || kind == CALL_GPU);
	return caller->has_graphs && operation->kind != OPERATION_COLLECTIVE && group->latest &&
	       group->latest->order > operation->order &&
	       library_backend_is(group->backend, BACKEND_RETIRES_BY_WATCHDOG);
}

/* Gloo (PyTorch 2.16) may leave its last collective unfinished when the group is destroyed. */
static bool has_outlived_threads(const struct recorder_caller *caller,
				 const struct operation *operation)
{
	if (!operation->tid || !caller->is_seen || caller->info->call.kind != CALL_NONE)
		return false;

	const struct sample *sample = caller->chain->links->sample;

	for_each_any_thread(thread, sample)
		if (thread->owner == OWNER_SELF &&
		    library_name_is(NAME_COLLECTIVE_THREAD, thread->activity->name))
			return false;
	return true;
}

/*
 * Where operations run in order, the oldest holds up the rest, whatever the host is doing.
 * Otherwise a caller waits only for its own.
 */
static bool can_hold_up(const struct recorder_caller *caller, const struct comm_group *group,
			const struct operation *operation)
{
	enum call_kind kind = caller->is_uncertain ? CALL_NONE : caller->info->call.kind;

	if (kind != CALL_RENDEZVOUS && know_backend(caller, group)->is_in_order)
		return !is_left_over(caller, group, operation);
	if (kind == CALL_RENDEZVOUS || kind == CALL_STORE)
		return false;
	if (library_backend_is(group->backend, BACKEND_ON_HOST) &&
	    (kind == CALL_GPU || has_outlived_threads(caller, operation)))
		return false;
	if (operation->kind == OPERATION_COLLECTIVE)
		return kind != CALL_SEND && kind != CALL_RECV;

	/* A transfer stays unfinished, even when done, until some thread waits for it. */
	kind = caller->info->call.kind;
	if (kind != CALL_SEND && kind != CALL_RECV)
		return !caller->is_seen || (kind != CALL_NONE && kind != CALL_COLLECTIVE);
	return operation->kind == (kind == CALL_SEND ? OPERATION_SEND : OPERATION_RECV) &&
	       (caller->peer == RANK_NONE || operation->peer < 0 ||
		caller->peer == (uint32_t)operation->peer);
}

static bool is_pending(const struct recorder *recorder, uint64_t order)
{
	for_each_item(group, recorder->groups, recorder->group_count)
		for_each_item(operation, group->pending, group->pending_count)
			if (operation->order == order)
				return true;
	return false;
}

/* True if the main thread, or one that works for it, is known to have issued @operation. */
static bool is_own(const struct recorder_caller *caller, const struct operation *operation)
{
	struct known_answers *known = caller->known;

	if (!operation || !operation->tid)
		return false;
	if (known->tid != operation->tid) {
		known->tid = operation->tid;
		known->is_own = chain_has_thread(caller->chain, operation->tid);
	}
	return known->is_own;
}

static bool is_foreign(const struct recorder_caller *caller, const struct operation *operation)
{
	return operation->tid && caller->is_seen && !is_own(caller, operation);
}

/* The order of the newest operation of the caller's own that has begun, on its GPU or not. */
static uint64_t find_newest_begun(const struct recorder_caller *caller,
				  const struct recorder *recorder, bool is_on_gpu)
{
	uint64_t order = 0;

	for_each_item(group, recorder->groups, recorder->group_count) {
		if (is_own(caller, group->latest) && (!is_on_gpu || runs_on_gpu(caller, group)))
			order = MAX(order, group->latest->order);
		if (group->pending_count && group->pending->state == OPERATION_STARTED &&
		    is_own(caller, group->pending))
			order = MAX(order, group->pending->order);
	}
	return order;
}

/* The oldest operation of @group that can hold the caller up, or none. */
static struct awaited_operation find_in_group(const struct recorder_caller *caller,
					      const struct comm_group *group, uint64_t newest_begun)
{
	for_each_item(operation, group->pending, group->pending_count) {
		if (!can_hold_up(caller, group, operation))
			continue;

		struct awaited_operation found = awaited_make(group, operation);
		bool has_queue = group->pending_total > (found.batch_size ?: 1U);

		found.is_aside =
			is_foreign(caller, operation) ||
			((runs_on_gpu(caller, group) || operation->kind == OPERATION_COLLECTIVE) &&
			 is_own(caller, operation) && operation->order < newest_begun &&
			 group->pending[group->pending_count - 1].order <= newest_begun);
		found.is_needed = !found.is_aside && is_own(caller, operation) &&
				  (has_queue || operation->kind == OPERATION_COLLECTIVE);
		return found;
	}
	return (struct awaited_operation){ 0 };
}

static void keep_older(struct awaited_operation *kept, struct awaited_operation other)
{
	if (!kept->operation || other.operation->order < kept->operation->order)
		*kept = other;
}

/*
 * An operation can be posted long before it is needed, or come from a heartbeat thread. One that
 * is aside counts only if nothing else explains the wait, and if it is pending in @other too.
 */
static struct awaited_operation find_awaited(const struct recorder_caller *caller,
					     const struct recorder *recorder,
					     const struct recorder *other)
{
	uint64_t newest_on_gpu = find_newest_begun(caller, recorder, true);
	uint64_t newest = find_newest_begun(caller, recorder, false);
	struct awaited_operation oldest = { 0 }, aside = { 0 };
	bool has_queued = false;

	for_each_item(group, recorder->groups, recorder->group_count) {
		struct awaited_operation found = find_in_group(
			caller, group, runs_on_gpu(caller, group) ? newest_on_gpu : newest);

		has_queued |= found.gpu_start == GPU_HAS_NOT_BEGUN && !found.is_aside;
		if (found.operation &&
		    (!found.is_aside || is_pending(other, found.operation->order)))
			keep_older(found.is_aside ? &aside : &oldest, found);
	}
	if (aside.operation &&
	    (oldest.operation
		     ? oldest.gpu_start == GPU_HAS_NOT_BEGUN && aside.gpu_start == GPU_HAS_BEGUN
		     : caller->info->call.kind != CALL_NONE || is_foreign(caller, aside.operation)))
		oldest = aside;
	if (oldest.gpu_start != GPU_HAS_BEGUN)
		return oldest;
	oldest.has_queued_beside = has_queued;
	oldest.may_be_posted = oldest.is_aside
				       ? has_queued || caller->info->call.kind == CALL_GPU
				       : has_queued && !oldest.is_needed && !oldest.batch_size &&
						 oldest.operation->kind == OPERATION_RECV;
	return oldest;
}

/* Return: when the caller's own operations last got on, or 0. */
static int64_t mark(const struct recorder_caller *caller, const struct recorder *recorder,
		    const struct awaited_operation *awaited, struct operation_marks *ret)
{
	/* A host that goes on while work piles up on its GPU is getting nowhere. */
	bool is_piling_up = awaited->is_needed && awaited_is_on_gpu(awaited) &&
			    awaited->group->pending_total > (awaited->batch_size ?: 1U);
	int64_t finish_ns = 0;

	ret->finished = recorder->issued - recorder->unfinished + 1;
	ret->awaited = awaited->operation ? awaited->operation->order + 1 : 0;
	for_each_item(group, recorder->groups, recorder->group_count) {
		bool is_on_gpu = runs_on_gpu(caller, group);

		if (group->latest && is_on_gpu && !is_foreign(caller, group->latest))
			ret->gpu_position = MAX(ret->gpu_position, group->latest->order + 1);
		if (!is_own(caller, group->latest) || (is_piling_up && !is_on_gpu))
			continue;
		ret->own_finished += group->latest->order + 1;
		finish_ns = MAX(finish_ns, group->latest->finished_ns);
	}
	if (awaited_is_on_gpu(awaited))
		ret->gpu_position = ret->awaited;
	return finish_ns;
}

/* The others in @ret are from other sources. */
static void add_marks(const struct operation_marks *marks, struct operation_marks *ret)
{
	ret->finished = marks->finished;
	ret->own_finished = marks->own_finished;
	ret->awaited = marks->awaited;
	ret->gpu_position = marks->gpu_position;
}

void recorder_read(const struct rank_table *table, uint32_t rank, const struct thread_chain *chain,
		   struct rank_operations *ret)
{
	const struct rank_entry *entry = &table->ranks[rank];
	const struct recorder *first = NULL, *last = NULL;

	for (const struct sample *sample = entry->first; sample && sample <= entry->last;
	     sample++) {
		first = first ?: sample->recorder;
		last = sample->recorder ?: last;
	}
	if (!last)
		return;

	struct recorder_caller caller = { chain,
					  chain_info(chain),
					  chain_peer(chain, table->rank_count),
					  chain_shows_place(chain),
					  chain_is_uncertain(chain),
					  ret->has_graphs,
					  &(struct known_answers){ 0 } };
	struct awaited_operation now = find_awaited(&caller, last, first);
	struct awaited_operation before = first == last ? now : find_awaited(&caller, first, last);

	struct operation_marks marks = { 0 };

	ret->own_finish_ns = mark(&caller, last, &now, &marks);
	add_marks(&marks, &ret->last);
	if (first != last) {
		marks = (struct operation_marks){ 0 };
		mark(&caller, first, &before, &marks);
	}
	add_marks(&marks, &ret->first);
	now.is_new = now.operation && first != last && !is_pending(first, now.operation->order);
	/* A host runs ahead of its GPU, so there it is the same wait only if it was the oldest. */
	if (!awaited_is_on_gpu(&now) || !awaited_is_on_gpu(&before))
		ret->first.awaited = now.is_new ? 0 : ret->last.awaited;
	else if (before.gpu_start == GPU_HAS_NOT_BEGUN && now.gpu_start == GPU_HAS_BEGUN)
		ret->first.awaited = 0;

	struct library_call issuer =
		stack_infos_get(table->infos, now.operation ? now.operation->stack_id : 0)->call;

	now.is_posted = library_name_is(NAME_POSTING_CALL, issuer.name);
	now.is_blocking = !now.is_posted && (issuer.kind == CALL_SEND || issuer.kind == CALL_RECV);
	now.may_be_posted &= !now.is_blocking;
	ret->awaited = now;
	ret->groups = last->groups;
	ret->group_count = last->group_count;
	ret->pauses = last->pauses;
	ret->pause_count = last->pause_count;
	ret->issued = last->issued;
	ret->last_issue_ns = last->last_issue_ns;
	ret->progress_ns = last->progress_ns ?: last->last_issue_ns;
	ret->longest_gap_ns = last->longest_gap_ns;
	ret->gap_count = last->pending_only ? 0 : last->gap_count;
	ret->knows |= KNOWS_GROUPS | (last->issued ? KNOWS_COMPLETIONS : 0) |
		      (last->pending_only ? KNOWS_ONLY_PENDING : 0);
}

static bool has_blocked_watchdog(const struct rank_table *table, uint32_t rank)
{
	const struct sample *sample = table->ranks[rank].last;

	for_each_item(thread, sample->threads, sample->thread_count)
		if (thread->activity->wait.kind == WAIT_MUTEX &&
		    rank_table_stack_info(table, thread)->marks & MARK_WATCHDOG)
			return true;
	return false;
}

/* A peer that is held up on its host may never have issued its side. */
static bool has_peer_gone_on(const struct thread_chain *chain, const struct rank_operations *peer,
			     const struct comm_group *view, const struct operation *transfer,
			     uint32_t rank)
{
	return (peer->awaited.operation || chain->end == CHAIN_ENDS_IN_CALL) &&
	       !rank_operations_other_side(peer, view, transfer, rank);
}

void recorder_skip_stale(const struct rank_table *table, const struct thread_chain *chains,
			 const struct process_groups *groups, struct rank_operations *ranks,
			 uint32_t rank)
{
	struct rank_operations *own = &ranks[rank];
	struct awaited_operation oldest = { 0 };

	if (!own->awaited.operation || !has_blocked_watchdog(table, rank) ||
	    !awaited_is_on_gpu(&own->awaited))
		return;
	for_each_item(view, own->groups, own->group_count) {
		const struct process_group *group = process_groups_find(groups, view);

		for_each_item(operation, view->pending, view->pending_count) {
			uint32_t peer = operation->peer;
			bool is_over =
				peer < table->rank_count
					? has_peer_gone_on(&chains[peer], &ranks[peer], view,
							   operation, rank)
					: operation->kind == OPERATION_COLLECTIVE && group &&
						  group->last_finished >= operation->sequence;

			if (comm_group_is_on_gpu(view) &&
			    (!is_over || operation->order + 1 >= own->issued) &&
			    (!oldest.operation || operation->order < oldest.operation->order))
				oldest = awaited_make(view, operation);
		}
	}
	/* A launch blocks only while the GPU takes nothing from its queue, so that state holds. */
	if (!oldest.operation || (oldest.operation == own->awaited.operation &&
				  chain_info(&chains[rank])->marks & MARK_LAUNCH))
		return;
	oldest.is_stale = true;
	if (oldest.gpu_start == GPU_HAS_NOT_BEGUN)
		oldest.gpu_start = GPU_START_UNKNOWN;
	own->awaited = oldest;
}
