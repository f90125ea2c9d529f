// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/operation_evidence.h"

#include <inttypes.h>

#include "base/text.h"
#include "coordinator/analysis/explain/shown_frames.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/stacks/frame_class.h"

/* The rank that waits for @rank; or, if @rank waits alone, the first of those that it waits for. */
static uint32_t find_opponent(const struct wait_graph *waits, uint32_t rank)
{
	const struct wait_node *wait = wait_graph_awaiting(waits, rank);
	uint32_t node = wait_graph_node_of(waits, rank);

	if (wait && wait->rank != rank)
		return wait->rank;
	return node && digraph_degree(&waits->graph, node) ? *digraph_edges(&waits->graph, node)
							   : RANK_NONE;
}

/* Of the two, the one in the earlier collective; or NULL if neither is in one. */
static const struct rank_state *find_disputed(const struct rank_state *own,
					      const struct rank_state *other)
{
	if (!rank_state_is_collective(own) || !rank_state_is_collective(other))
		return rank_state_is_collective(other) ? other
		       : rank_state_is_collective(own) ? own
						       : NULL;
	return text_equal(own->group->name, other->group->name) &&
			       own->operation->sequence < other->operation->sequence
		       ? own
		       : other;
}

struct divergence operation_evidence_find_divergence(const struct wait_graph *waits, uint32_t rank)
{
	uint32_t opponent = find_opponent(waits, rank);
	const struct rank_state *own = &waits->states[rank];
	const struct rank_state *disputed =
		opponent == RANK_NONE ? NULL : find_disputed(own, &waits->states[opponent]);

	if (!disputed)
		return (struct divergence){ 0 };
	return divergence_find(
		rank_operations_find_group(own->operations, disputed->group),
		rank_operations_find_group(waits->states[opponent].operations, disputed->group),
		disputed->operation->sequence);
}

/* "all_gather from", "all_gather in the backward pass, from", "all_reduce in the backward pass". */
static const char *describe_issue(const struct rank_table *table, uint32_t rank,
				  const struct issuing_site *site, bool shows_pass,
				  struct arena *arena)
{
	enum model_pass pass = issuing_pass(table, rank, site->stack_id, site->tid);
	bool has_frames = stack_infos_get(table->infos, site->stack_id)->place;

	if (pass == PASS_NONE || (has_frames && !shows_pass))
		return arena_printf(arena, "%s%s", site->name, has_frames ? " from" : "");
	return arena_printf(arena, "%s in the %s pass%s", site->name, model_pass_name(pass),
			    has_frames ? ", from" : "");
}

static void add_side(const struct rank_table *table, uint32_t rank, const struct issuing_site *site,
		     const struct issuing_site *other_site, struct arena *arena,
		     struct finding *finding)
{
	const struct stack_info *info = stack_infos_get(table->infos, site->stack_id);
	const struct stack_info *other = stack_infos_get(table->infos, other_site->stack_id);
	bool is_same_line = frame_hash_line(0, info->place) == frame_hash_line(0, other->place);
	struct stack_info shown = *info;

	/* The text names the call. */
	if (shown.call.kind != CALL_NONE) {
		shown.entry = shown.entry == shown.library ? NULL : shown.entry;
		shown.library = NULL;
	}
	shown_frames_add(finding_add_evidence(finding, arena,
					      arena_printf(arena, "rank %u issued %s", rank,
							   describe_issue(table, rank, site,
									  is_same_line, arena))),
			 &shown, other);
}

static struct issuing_site site_of(const struct operation *operation)
{
	return (struct issuing_site){ operation->name, "", operation->stack_id, operation->tid };
}

/* A row has only the user's line, which under a trainer is the same for everything. */
static void explain_library_parting(const struct wait_graph *waits, uint32_t rank,
				    uint32_t opponent, struct arena *arena, struct finding *finding)
{
	const struct operation *own = waits->states[rank].operation;
	const struct operation *other = waits->states[opponent].operation;
	struct stack_infos *infos = waits->table->infos;

	if (!own || !other ||
	    !shown_frames_part_in_library(stack_infos_get(infos, own->stack_id),
					  stack_infos_get(infos, other->stack_id)))
		return;

	struct issuing_site own_site = site_of(own), other_site = site_of(other);

	add_side(waits->table, opponent, &other_site, &own_site, arena, finding);
}

static void advise_on_divergence(const struct rank_table *table, uint32_t rank, uint32_t opponent,
				 struct divergence divergence, struct arena *arena,
				 struct finding *finding)
{
	const struct issuing_site *site =
		divergence.is_only_own ? divergence.own : divergence.other;
	const struct frame *place = stack_infos_get(table->infos, site->stack_id)->user[0];

	if (finding->cause != CAUSE_COLLECTIVE_MISMATCH || !place ||
	    divergence.is_only_own == divergence.is_only_other)
		return;
	finding->next_step = arena_printf(
		arena,
		"rank %u has issued the %s at %s, and rank %u never has: find the branch or "
		"loop count that differs before that line",
		divergence.is_only_own ? rank : opponent, site->name,
		wording_location(arena, place), divergence.is_only_own ? opponent : rank);
}

/* True if another thread issued @state's collective, where the training thread of @other did. */
static bool is_beside_thread(const struct rank_state *state, const struct rank_state *other)
{
	return rank_state_is_collective(state) && rank_state_is_collective(other) &&
	       rank_state_counterpart(state, other) == state->operation && state->operation->tid &&
	       state->chain->count && !chain_has_thread(state->chain, state->operation->tid) &&
	       chain_has_thread(other->chain, other->operation->tid);
}

void operation_evidence_explain_divergence(const struct wait_graph *waits, struct arena *arena,
					   struct finding *finding)
{
	uint32_t rank = finding_first_rank(finding), opponent = find_opponent(waits, rank);
	struct divergence divergence = operation_evidence_find_divergence(waits, rank);

	if (opponent == RANK_NONE)
		return;

	const struct rank_state *disputed =
		find_disputed(&waits->states[rank], &waits->states[opponent]);

	if (waits->states[rank].info->call.kind == CALL_STORE ||
	    waits->states[opponent].info->call.kind == CALL_STORE)
		finding->next_step = "find which rank should have set the key in the store that is "
				     "waited for, and why it has not";
	if (!divergence.own || divergence.sequence == disputed->operation->sequence) {
		explain_library_parting(waits, rank, opponent, arena, finding);
		if (divergence.own)
			advise_on_divergence(waits->table, rank, opponent, divergence, arena,
					     finding);
		if (is_beside_thread(&waits->states[rank], &waits->states[opponent]) ||
		    is_beside_thread(&waits->states[opponent], &waits->states[rank]))
			finding->next_step =
				"two threads use this group, in another order on each rank: give "
				"each thread a group of its own";
		return;
	}
	finding_add_evidence(finding, arena,
			     arena_printf(arena,
					  divergence.may_be_older
						  ? "the ranks were out of step as far back as is "
						    "recorded, at #%" PRIu64 " of group %s:"
						  : "the ranks first differed earlier, at #%" PRIu64
						    " of group %s, which has finished:",
					  divergence.sequence, comm_group_label(disputed->group)));
	add_side(waits->table, rank, divergence.own, divergence.other, arena, finding);
	add_side(waits->table, opponent, divergence.other, divergence.own, arena, finding);
	if (finding->cause == CAUSE_COLLECTIVE_MISMATCH)
		finding->next_step =
			"find the branch or loop count that differs between ranks, just "
			"before the lines where they first differed";
	advise_on_divergence(waits->table, rank, opponent, divergence, arena, finding);
}

/* A stuck kernel was launched between the last operation that ended and the one that is queued. */
void operation_evidence_explain_last_finished(const struct wait_graph *waits, struct arena *arena,
					      struct finding *finding)
{
	uint32_t rank = finding_first_rank(finding);
	const struct rank_state *state = &waits->states[rank];
	const struct operation *last = NULL;

	for_each_item(view, state->operations->groups, state->operations->group_count)
		if (view->latest && comm_group_is_on_gpu(view) &&
		    (!last || view->latest->order > last->order))
			last = view->latest;
	if (!last || (state->queued && last->order > state->queued->order))
		return;

	struct issuing_site site = site_of(last);
	struct evidence_line *line = finding_add_evidence(
		finding, arena,
		arena_printf(arena, "the last operation that its GPU finished is %s",
			     describe_issue(waits->table, rank, &site, false, arena)));
	const struct stack_info *issuer = stack_infos_get(waits->table->infos, site.stack_id);

	evidence_add_frame(line, issuer->place);
	evidence_add_frame(line, issuer->user_count > 1 ? issuer->user[1] : NULL);
	finding->next_step = arena_printf(
		arena,
		"check the kernels that it launched after the operation that it last finished, "
		"and before %s; `hangdx run --kernels` would name one",
		state->queued ? "the one that it has not begun" : "the line where it waits");
}

bool operation_evidence_explain_issuer(const struct wait_graph *waits, struct arena *arena,
				       struct finding *finding)
{
	const struct rank_table *table = waits->table;
	uint32_t rank = finding_first_rank(finding), opponent = find_opponent(waits, rank);
	const struct rank_state *state = &waits->states[rank];
	const struct operation *operation = state->operation ?: state->queued;
	const struct operation *other =
		opponent == RANK_NONE ? NULL : waits->states[opponent].operation;

	if (!operation)
		return false;

	struct issuing_site site = site_of(operation);
	const struct stack_info *issuer = stack_infos_get(table->infos, site.stack_id);
	bool is_in_backward =
		state->chain->count && stack_info_pass(state->chain->links->info) == PASS_BACKWARD;
	bool is_own = !site.tid || chain_has_thread(state->chain, site.tid);

	/* The reason has named only the operation that the others wait for. */
	bool is_named = state->queued || finding->cause != CAUSE_GPU_BEHIND;

	if (issuer->place
		    ? frame_hash_line(0, issuer->place) == frame_hash_line(0, state->info->place)
		    : is_in_backward || issuing_pass(table, rank, 0, site.tid) != PASS_BACKWARD)
		return false;
	shown_frames_add(
		finding_add_evidence(
			finding, arena,
			arena_printf(arena,
				     is_named ? "%s issued that %s"
					      : "%s has also left unfinished the %s",
				     is_own ? "it"
					    : arena_printf(arena, "its thread %u",
							   sample_plain_tid(table->ranks[rank].last,
									    site.tid)),
				     describe_issue(table, rank, &site, false, arena))),
		issuer, other ? stack_infos_get(table->infos, other->stack_id) : NULL);
	return is_named && is_own && issuer->user_count && !state->wait_is_uncertain &&
	       (state->info->call.kind == CALL_GPU || state->info->call.kind == CALL_WORK);
}

static const char *describe_members(const struct rank_table *table, const struct comm_group *view,
				    struct arena *arena)
{
	const struct members *members =
		dictionary_members(&table->capture->dictionary, view->members_id);
	struct rankset ranks = rankset_of(arena, members->ranks, members->count);

	return wording_ranks(arena, &ranks);
}

/* new_group() counts to name a group. One that is split off, or in a mesh, has a description. */
static bool has_counted_members(const struct rank_table *table, const struct comm_group *view)
{
	return !*view->description &&
	       dictionary_members(&table->capture->dictionary, view->members_id);
}

static bool explain_rival(const struct wait_graph *waits, uint32_t rank, struct arena *arena,
			  struct finding *finding)
{
	const struct rank_table *table = waits->table;
	const struct comm_group *own = waits->states[rank].group;

	for (uint32_t other = 0; other < table->rank_count; other++) {
		const struct rank_operations *operations = waits->states[other].operations;

		for_each_item(view, operations->groups, operations->group_count) {
			if (view->members_id == own->members_id ||
			    !text_equal(view->name, own->name) || !has_counted_members(table, view))
				continue;
			finding_add_evidence(
				finding, arena,
				arena_printf(arena,
					     "the ranks disagree on the members of group %s: on "
					     "rank %u it is %s, "
					     "and on rank %u it is %s",
					     own->name, rank, describe_members(table, own, arena),
					     other, describe_members(table, view, arena)));
			finding->next_step =
				"make every rank call new_group for every group, in the same "
				"order and with the same ranks, even if it is no member";
			return true;
		}
	}
	return false;
}

void operation_evidence_explain_members(const struct wait_graph *waits, struct arena *arena,
					struct finding *finding)
{
	uint32_t component = waits->components.of_node[finding_first_rank(finding)], compared = 0;

	for (uint32_t rank = 0; rank < waits->table->rank_count && compared < GROUPS_COMPARED_MAX;
	     rank++) {
		const struct rank_state *state = &waits->states[rank];

		if (!state->operation || !has_counted_members(waits->table, state->group) ||
		    (waits->components.of_node[rank] != component &&
		     !rankset_contains(&finding->ranks, rank)))
			continue;
		if (explain_rival(waits, rank, arena, finding))
			return;
		compared++;
	}
}

static const char *advise_without_operation(const struct rank_state *state)
{
	if (state->is_on_gpu)
		return "nothing shows what their GPUs wait for: check the kernels launched before "
		       "that "
		       "line, and start the job with `hangdx run` next time";
	if (state->info->call.kind == CALL_RENDEZVOUS)
		return "check that every rank passes the same address, port and ranks to that "
		       "call, "
		       "and can reach that address";
	if (state->info->call.kind == CALL_STORE)
		return "find which rank should set the key that they wait for";
	return "nothing shows that they are in the same operation: check that every rank passes "
	       "the same group, size and root";
}

const char *operation_evidence_advise_on_stuck(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	if (!state->operation)
		return advise_without_operation(state);
	if (rank_state_is_collective(state) && wait_graph_ends_in_wait(waits, rank) &&
	    !wait_graph_waiting_in(waits, rank)->is_full)
		return "not every member of the group is known: check that all ranks made it with "
		       "the "
		       "same list, and that each of those reaches that line";
	if (!state->is_on_gpu)
		return "every member is in the same operation: check the network between them";
	if (wait_graph_has_begun(waits, rank))
		return "every GPU has begun the operation: check the network and the GPUs of those "
		       "ranks: port state, Xid errors, NCCL's log";
	if (state->gpu_start == GPU_HAS_NOT_BEGUN)
		return "check the kernels that were launched before that line";
	return "check the kernels launched before that line; to learn whose GPU is behind, run the "
	       "job with TORCH_NCCL_ENABLE_TIMING=1, or with PyTorch 2.15 or later";
}
