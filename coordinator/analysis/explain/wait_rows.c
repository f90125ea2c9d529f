// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/wait_rows.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/operations/divergence.h"
#include "coordinator/analysis/stacks/frame_class.h"

struct draft {
	struct wait_row row;
	uint32_t *targets;
	uint32_t target_count;
	uint32_t depth; /* how many waits lie between it and their end */
};

/* Where a rank issued what it waits in. */
struct row_place {
	const struct frame *frame;
	enum model_pass pass;
};

/* Autograd's threads issue with no Python frames, and the main thread may have gone on since. */
static struct row_place find_place(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];
	const struct operation *operation = state->operation;

	if (!operation)
		return (struct row_place){ state->place, PASS_NONE };

	enum model_pass pass =
		issuing_pass(waits->table, rank, operation->stack_id, operation->tid);
	bool has_left = pass == PASS_BACKWARD && state->chain->count &&
			!stack_infos_get(waits->table->infos, operation->stack_id)->user_count &&
			stack_info_pass(state->chain->links->info) != PASS_BACKWARD;

	return (struct row_place){ has_left ? NULL : state->place, pass };
}

static uint64_t row_key(const struct rank_state *state, struct row_place place)
{
	uint64_t key = frame_hash_line(hash_text(place.pass, rank_state_operation_name(state)),
				       place.frame);

	if (!rank_state_is_collective(state))
		return hash_number(key, state->operation && state->operations->is_at_stopped_link);
	key = hash_number(key, rank_state_signature(state));
	/* Groups of one kind share a row, or a large job would have thousands. */
	return hash_text(key, state->group->description);
}

static void start_row(struct wait_row *row, const struct rank_state *state, struct row_place place)
{
	const struct operation *operation = state->operation;

	*row = (struct wait_row){
		.operation = rank_state_operation_name(state),
		.group = operation ? comm_group_label(state->group) : "",
		.sequence = rank_state_is_collective(state) ? operation->sequence : 0,
		.input = operation ? operation->input : "",
		.place = place.frame,
		.pass = model_pass_name(place.pass),
	};
}

/* Keep what is still true of every rank in the row. */
static void widen_row(struct wait_row *row, const struct rank_state *state, bool is_overflow)
{
	struct wait_row other;

	start_row(&other, state, (struct row_place){ 0 });
	if (!text_equal(row->group, other.group))
		row->group = "";
	if (row->sequence != other.sequence)
		row->sequence = 0;
	if (!text_equal(row->input, other.input))
		row->input = "";
	if (is_overflow) {
		row->operation = "others";
		row->place = NULL;
		row->pass = "";
	}
}

/* Components come after those that they reach, so one pass finds every depth. */
static uint32_t *measure_depths(const struct wait_graph *waits)
{
	const struct components *components = &waits->components;
	uint32_t *depths = arena_new(waits->table->arena, uint32_t, components->count + 1);

	for (uint32_t i = 0; depths && i < waits->graph.node_count; i++) {
		uint32_t node = components->nodes[i], own = components->of_node[node];

		for_each_target(target, &waits->graph, node)
			if (components->of_node[*target] != own)
				depths[own] =
					MAX(depths[own], depths[components->of_node[*target]] + 1);
	}
	return depths;
}

static void add_targets(const struct wait_graph *waits, struct draft *draft, uint32_t node)
{
	const struct wait_node *wait = wait_graph_node(waits, node);
	uint32_t count = digraph_degree(&waits->graph, node);
	struct arena *scratch = waits->table->arena;

	/* "Any of the others" is not worth a column, and a wait for a link is for no rank. */
	if ((wait->is_guess && count > wait->waiter_count) ||
	    (wait->is_at_stopped_link && !wait->missing_count))
		return;
	for_each_item(target, digraph_edges(&waits->graph, node), wait->missing_count ?: count)
		arena_push(scratch, draft->targets, draft->target_count, *target);
}

static int compare_drafts(const void *a, const void *b)
{
	const struct draft *left = a, *right = b;

	return array_order(left->depth, right->depth)
		       ?: array_order(left->row.ranks.ranges->first,
				      right->row.ranks.ranges->first);
}

static bool needs_pass(const struct wait_row *row, const struct draft *drafts, uint32_t count)
{
	for_each_item(other, drafts, row->place ? count : 0)
		if (!text_equal(other->row.pass, row->pass) &&
		    frame_hash_line(0, other->row.place) == frame_hash_line(0, row->place))
			return true;
	return !row->place;
}

uint32_t wait_rows_make(const struct wait_graph *waits, const uint32_t *ranks, uint32_t rank_count,
			struct arena *arena, struct wait_row **ret)
{
	struct index keys = { 0 }, told = { 0 };
	struct arena *scratch = waits->table->arena;
	struct draft *drafts = arena_new(scratch, struct draft, VERDICT_ROWS_MAX);
	const uint32_t *depths = measure_depths(waits);

	for (uint32_t i = 0; i < rank_count && !scratch->failed; i++) {
		const struct rank_state *state = &waits->states[ranks[i]];
		uint32_t node = wait_graph_node_of(waits, ranks[i]), told_count = told.count;
		struct row_place place = find_place(waits, ranks[i]);
		uint32_t number = index_add(&keys, scratch, row_key(state, place));
		struct draft *draft = &drafts[MIN(number, VERDICT_ROWS_MAX - 1)];
		uint32_t depth = node ? depths[waits->components.of_node[ranks[i]]] : UINT32_MAX;

		if (!draft->row.ranks.range_count) {
			start_row(&draft->row, state, place);
			draft->depth = depth;
		}
		widen_row(&draft->row, state, number >= VERDICT_ROWS_MAX);
		rankset_append(&draft->row.ranks, arena, ranks[i]);
		draft->depth = number >= VERDICT_ROWS_MAX ? UINT32_MAX : MIN(draft->depth, depth);
		if (node &&
		    index_add(&told, scratch, hash_number(node, draft - drafts)) == told_count)
			add_targets(waits, draft, node);
	}

	uint32_t count = MIN(keys.count, VERDICT_ROWS_MAX);

	*ret = arena_new(arena, struct wait_row, count + 1);
	if (arena->failed || scratch->failed)
		return 0;
	array_sort(drafts, count, compare_drafts);
	for (uint32_t i = 0; i < count; i++) {
		(*ret)[i] = drafts[i].row;
		if (!needs_pass(&drafts[i].row, drafts, count))
			(*ret)[i].pass = "";
		(*ret)[i].on = rankset_of(arena, drafts[i].targets, drafts[i].target_count);
	}
	return count;
}
