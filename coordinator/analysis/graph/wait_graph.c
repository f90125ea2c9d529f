// SPDX-License-Identifier: MIT
#include "coordinator/analysis/graph/wait_graph.h"

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/ranks/driver.h"

#define EFFORT_MIN (1 << 22)

struct builder {
	struct wait_graph *waits;
	uint32_t *node_of;    /* by rank */
	uint32_t *free_ranks; /* those that wait for no other */
	uint32_t free_count;
	int64_t effort_left;
};

/* How far a member has got with a collective that another rank waits in. */
enum member_progress {
	MEMBER_ABSENT, /* it has not issued it, has issued another instead, or cannot run */
	MEMBER_QUEUED, /* behind older work on its device */
	MEMBER_PRESENT,
	MEMBER_FINISHED,
	MEMBER_UNCLEAR,
	MEMBER_COUNT,
};

static enum wait_node_kind kind_of(const struct rank_state *state)
{
	if (state->activity == ACTIVITY_WAITING_FOR_LOCK)
		return NODE_LOCK;
	if (state->peer != RANK_NONE)
		return NODE_TRANSFER;
	return rank_state_is_collective(state) ? NODE_COLLECTIVE : NODE_CALL;
}

/* True if the transfer of @rank and that of its peer could complete each other. */
static bool is_answered(const struct rank_state *states, uint32_t rank)
{
	const struct rank_state *own = &states[rank], *other = &states[own->peer];

	return other->activity == ACTIVITY_WAITING && other->peer == rank && !own->batch_size &&
	       !other->batch_size && rank_state_is_send(own) != rank_state_is_send(other) &&
	       !rank_state_tags_or_roots_differ(own, other) &&
	       (!own->group || !other->group || text_equal(own->group->name, other->group->name));
}

static uint64_t node_key(const struct rank_state *states, uint32_t rank)
{
	const struct rank_state *state = &states[rank];
	enum wait_node_kind kind = kind_of(state);
	uint64_t key = hash_number(0, kind);

	if (kind == NODE_LOCK)
		return hash_number(key, state->peer);
	/* A send and the receive that matches it are one wait node, which goes by the sender. */
	if (kind == NODE_TRANSFER)
		return hash_number(key, !rank_state_is_send(state) && is_answered(states, rank)
						? state->peer
						: rank);
	if (kind == NODE_CALL)
		return hash_text(key, rank_state_operation_name(state));
	key = hash_text(hash_text(key, state->group->name), state->group->backend);
	key = hash_number(hash_number(key, state->group->members_id), state->operation->sequence);
	return hash_number(key, rank_state_signature(state));
}

static void add_ranks(struct builder *builder)
{
	struct index index = { 0 };
	struct wait_graph *waits = builder->waits;
	struct arena *arena = waits->table->arena;

	for (uint32_t rank = 0; rank < waits->table->rank_count && !arena->failed; rank++) {
		const struct rank_state *state = &waits->states[rank];

		digraph_add_node(&waits->graph);
		builder->node_of[rank] = INDEX_NONE;
		waits->moved_count += state->has_moved;
		if (!rank_state_waits(state)) {
			builder->free_ranks[builder->free_count++] = rank;
			continue;
		}

		uint32_t number = index_add(&index, arena, node_key(waits->states, rank));

		if (number == waits->node_count &&
		    arena_append(arena, waits->nodes, waits->node_count))
			waits->nodes[number] =
				(struct wait_node){ .rank = rank, .kind = kind_of(state) };
		if (arena->failed)
			return;
		waits->waiter_count++;
		waits->nodes[number].waiter_count++;
		waits->nodes[number].begun_count += state->gpu_start == GPU_HAS_BEGUN;
		waits->nodes[number].may_be_stuck |= state->gpu_start == GPU_HAS_NOT_BEGUN;
		waits->nodes[number].same_wait_throughout |= state->same_wait_throughout;
		waits->nodes[number].is_at_stopped_link |= state->operations->is_at_stopped_link;
		builder->node_of[rank] = number;
		digraph_add_edge(&waits->graph, waits->table->rank_count + number);
	}
}

static bool spend(struct builder *builder, uint32_t effort)
{
	builder->effort_left -= effort;
	return builder->effort_left >= 0;
}

static enum member_progress progress_by_counts(const struct rank_state *member,
					       const struct comm_group *view, uint64_t sequence)
{
	if (view->counts == COUNTS_UNKNOWN)
		return member->activity == ACTIVITY_NOT_WAITING ? MEMBER_ABSENT : MEMBER_UNCLEAR;
	if (view->last_issued < sequence)
		return MEMBER_ABSENT;
	if (view->pending_total > view->pending_count && view->last_finished < sequence)
		return MEMBER_QUEUED;
	return view->counts == COUNTS_EXACT || !view->pending_total ? MEMBER_FINISHED
								    : MEMBER_UNCLEAR;
}

static enum member_progress progress_of(const struct rank_state *member,
					const struct rank_state *waiter)
{
	const struct operation *wanted = waiter->operation;

	/* Its GPU may have finished, and yet only its process can send the last of the data. */
	if (member->activity == ACTIVITY_STOPPED && waiter->operations->lacks_data)
		return MEMBER_ABSENT;
	if (!(member->operations->knows & KNOWS_GROUPS))
		return rank_state_waits(member) && member->activity != ACTIVITY_WAITING_FOR_LOCK
			       ? MEMBER_UNCLEAR
			       : MEMBER_ABSENT;

	const struct comm_group *view =
		rank_operations_find_group(member->operations, waiter->group);

	if (!view)
		return MEMBER_ABSENT;

	const struct operation *own = comm_group_find_collective(view, wanted->sequence);

	if (!own)
		return progress_by_counts(member, view, wanted->sequence);
	if (operation_signature(own) != operation_signature(wanted) ||
	    (own == member->operation && rank_state_tags_or_roots_differ(member, waiter)))
		return MEMBER_ABSENT;
	if (own == view->latest)
		return MEMBER_FINISHED;
	if (member->activity == ACTIVITY_STOPPED)
		return MEMBER_ABSENT;

	const struct operation *oldest = member->operation ?: member->queued;
	bool is_behind = oldest && (oldest != own || member->queued);

	return is_behind && comm_group_is_on_gpu(view) && own->state != OPERATION_STARTED
		       ? MEMBER_QUEUED
		       : MEMBER_PRESENT;
}

/* Any rank that waits for nobody may be the one; if there is none, any that is somewhere else. */
static void point_to_anyone(struct builder *builder, uint32_t number, bool even_its_own)
{
	struct wait_graph *waits = builder->waits;

	waits->nodes[number].is_guess = true;
	if (!spend(builder, builder->free_count ?: waits->table->rank_count))
		return;
	for_each_item(rank, builder->free_ranks, builder->free_count)
		digraph_add_edge(&waits->graph, *rank);
	for (uint32_t rank = 0; !builder->free_count && rank < waits->table->rank_count; rank++)
		if (even_its_own || builder->node_of[rank] != number)
			digraph_add_edge(&waits->graph, rank);
}

/* An inferred group lacks the members that have not used it lately, and those not read. */
static void point_to_strangers(struct builder *builder, uint32_t number,
			       const struct process_group *group)
{
	struct wait_graph *waits = builder->waits;

	if (!group->has_recent_use) {
		point_to_anyone(builder, number, false);
		return;
	}
	waits->nodes[number].is_guess = true;
	if (!spend(builder, builder->free_count))
		return;
	for_each_item(rank, builder->free_ranks, builder->free_count)
		if (!(waits->states[*rank].operations->knows & KNOWS_GROUPS))
			digraph_add_edge(&waits->graph, *rank);
}

static void explain_collective(struct builder *builder, uint32_t number)
{
	struct wait_graph *waits = builder->waits;
	struct wait_node *wait = &waits->nodes[number];
	const struct rank_state *waiter = &waits->states[wait->rank];
	const struct process_group *group =
		process_groups_find(&waits->operations->groups, waiter->group);
	uint32_t counts[MEMBER_COUNT] = { 0 };

	if (!group || !spend(builder, group->member_count))
		return;
	wait->member_count = group->member_count;
	for (uint32_t i = 0; i < group->member_count; i++) {
		uint32_t rank = group_rank_at(group, i);
		enum member_progress progress = MEMBER_PRESENT;

		if (rank >= waits->table->rank_count)
			progress = MEMBER_UNCLEAR;
		else if (builder->node_of[rank] != number)
			progress = progress_of(&waits->states[rank], waiter);
		wait->is_passed |= progress == MEMBER_PRESENT && builder->node_of[rank] != number &&
				   waits->states[rank].gpu_start == GPU_HAS_BEGUN;
		counts[progress]++;
		if (progress == MEMBER_ABSENT || progress == MEMBER_QUEUED)
			digraph_add_edge(&waits->graph, rank);
	}
	wait->is_ordered = counts[MEMBER_QUEUED];
	if (counts[MEMBER_ABSENT] || counts[MEMBER_QUEUED] || counts[MEMBER_UNCLEAR])
		return;
	if (counts[MEMBER_FINISHED]) {
		/* A cut link leaves all the GPUs after it behind, so only a lone one tells. */
		wait->finished_by_peers =
			comm_group_is_on_gpu(waiter->group)
				? counts[MEMBER_PRESENT] == 1
				: counts[MEMBER_FINISHED] >= counts[MEMBER_PRESENT];
		return;
	}
	if (group->is_inferred && group->member_count < waits->table->rank_count)
		point_to_strangers(builder, number, group);
	wait->is_full = !digraph_degree(&waits->graph, waits->table->rank_count + number);
}

static void explain_call(struct builder *builder, uint32_t number)
{
	struct wait_graph *waits = builder->waits;
	struct wait_node *wait = &waits->nodes[number];
	const struct rank_state *waiter = &waits->states[wait->rank];
	enum call_kind kind = waiter->info->call.kind;

	/* Ranks that all receive, or all send, cannot be each other's partners. */
	point_to_anyone(builder, number, kind == CALL_SEND || kind == CALL_RECV);
	wait->is_full = wait->waiter_count == waits->table->rank_count &&
			!digraph_degree(&waits->graph, waits->table->rank_count + number);
}

/* True if the GPU of the peer of @transfer, which is one of @rank's, is at its other end. */
static bool is_met(const struct rank_state *states, uint32_t rank, const struct operation *transfer)
{
	const struct rank_state *peer = &states[transfer->peer];
	const struct operation *other =
		rank_operations_other_side(peer->operations, states[rank].group, transfer, rank);

	return other && peer->operation &&
	       (other->state == OPERATION_STARTED || other == peer->operation ||
		(peer->batch_size && other->order > peer->operation->order &&
		 other->order <= peer->operation[peer->batch_size - 1].order));
}

static void point_to_peers(struct wait_graph *waits, struct wait_node *wait, bool met)
{
	const struct rank_state *waiter = &waits->states[wait->rank];

	for_each_item(transfer, waiter->operation, waiter->batch_size ?: 1) {
		if (!wait_graph_is_rank(waits, transfer->peer) ||
		    (uint32_t)transfer->peer == wait->rank ||
		    is_met(waits->states, wait->rank, transfer) != met)
			continue;
		digraph_add_edge(&waits->graph, transfer->peer);
		wait->missing_count += !met;
		wait->may_be_stuck |= met;
	}
}

/*
 * The transfers of a batch end together, so nothing says which are done. A peer that is at the
 * other end may be waiting for this rank in turn, or be held by the rest of its own batch.
 */
static void explain_gpu_transfers(struct builder *builder, uint32_t number)
{
	struct wait_node *wait = &builder->waits->nodes[number];
	uint8_t batch_size = builder->waits->states[wait->rank].batch_size;

	wait->is_batch = batch_size;
	point_to_peers(builder->waits, wait, false);
	point_to_peers(builder->waits, wait, true);
	if (batch_size == GROUP_BATCH_MAX && !wait->missing_count)
		point_to_anyone(builder, number, false);
}

static void explain(struct builder *builder, uint32_t number)
{
	struct wait_graph *waits = builder->waits;
	struct wait_node *wait = &waits->nodes[number];
	const struct rank_state *waiter = &waits->states[wait->rank];

	digraph_add_node(&waits->graph);
	if (wait->kind == NODE_COLLECTIVE)
		explain_collective(builder, number);
	else if (wait->is_at_stopped_link && waiter->is_on_gpu)
		return; /* its peer may have done its part long ago */
	else if (wait->kind == NODE_CALL)
		explain_call(builder, number);
	else if (wait->kind == NODE_TRANSFER && wait->waiter_count > 1)
		wait->is_full = true;
	else if (wait->kind == NODE_TRANSFER && waiter->operation && waiter->is_on_gpu)
		explain_gpu_transfers(builder, number);
	else
		digraph_add_edge(&waits->graph, waiter->peer);
}

/* A rank in a cycle answers first to the others in it. */
static int sureness(const struct wait_graph *waits, uint32_t node, uint32_t rank)
{
	const struct wait_node *wait = wait_graph_node(waits, node);
	bool is_mutual = waits->components.of_node[node] == waits->components.of_node[rank] &&
			 node != wait_graph_node_of(waits, rank);

	return 8 * !wait->is_guess + 4 * is_mutual + 2 * wait->same_wait_throughout +
	       (wait->kind != NODE_TRANSFER);
}

/* A rank that stops is missed by its smallest group first, and by the others as a result. */
static bool is_nearer(const struct wait_graph *waits, uint32_t node, uint32_t other_node)
{
	const struct wait_node *one = wait_graph_node(waits, node);
	const struct wait_node *other = wait_graph_node(waits, other_node);

	if (one->kind != NODE_COLLECTIVE || other->kind != NODE_COLLECTIVE)
		return false;
	if (one->member_count != other->member_count)
		return one->member_count < other->member_count;
	return waits->states[one->rank].operation->order <
	       waits->states[other->rank].operation->order;
}

static void note_awaited(struct wait_graph *waits)
{
	for (uint32_t node = waits->table->rank_count; node < waits->graph.node_count; node++) {
		for_each_target(rank, &waits->graph, node) {
			uint32_t *best = &waits->awaited_in[*rank];
			int gain =
				*best ? sureness(waits, node, *rank) - sureness(waits, *best, *rank)
				      : 1;

			if (gain > 0 || (!gain && is_nearer(waits, node, *best)))
				*best = node;
		}
	}
}

static bool awaits_commands(const struct rank_table *table, uint32_t rank,
			    const struct rank_state *state)
{
	if (state->awaits_command)
		return true;
	/* A rank that only sleeps while its driver waits for it is not waiting for the driver. */
	if (table->driver && driver_awaits_results(table))
		return false;
	if (state->activity != ACTIVITY_NOT_WAITING || state->is_on_gpu ||
	    state->chain->count != 1 || state->info->marks & (MARK_LOADER_WAIT | MARK_AT_EXIT))
		return false;

	const struct thread *thread = state->chain->links->thread;
	const struct thread_wait *wait = &thread->activity->wait;
	bool is_from_driver = table->driver && wait->holder_pid == table->driver->pid;

	return (thread_is_idle(thread) || wait->awaits_requests || is_from_driver) &&
	       !chain_link_is_in_bare_lock(state->chain->links) &&
	       !rank_state_find_work(table, rank, state).kind;
}

int wait_graph_init(struct wait_graph *waits, const struct job_states *job)
{
	const struct rank_table *table = &job->table;
	struct arena *arena = table->arena;
	struct builder builder = {
		.waits = waits,
		.node_of = arena_new(arena, uint32_t, table->rank_count + 1),
		.free_ranks = arena_new(arena, uint32_t, table->rank_count + 1),
		.effort_left = EFFORT_MIN + (int64_t)WAIT_GRAPH_EFFORT_PER_RANK * table->rank_count,
	};

	*waits = (struct wait_graph){
		.table = table,
		.states = job->ranks,
		.operations = &job->operations,
		.graph.arena = arena,
		.awaited_in = arena_new(arena, uint32_t, table->rank_count + 1),
	};
	add_ranks(&builder);
	waits->all_await_commands = table->rank_count;
	for (uint32_t rank = 0; rank < table->rank_count && waits->all_await_commands; rank++)
		waits->all_await_commands = awaits_commands(table, rank, &job->ranks[rank]);
	for (uint32_t number = 0; number < waits->node_count && !arena->failed; number++)
		explain(&builder, number);
	if (arena->failed || digraph_find_components(&waits->graph, &waits->components))
		return -ENOMEM;
	note_awaited(waits);
	return 0;
}
