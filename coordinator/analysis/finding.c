// SPDX-License-Identifier: MIT
#include "coordinator/analysis/finding.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/absence.h"
#include "coordinator/analysis/hardware.h"
#include "coordinator/analysis/phrase.h"
#include "coordinator/analysis/row.h"
#include "coordinator/analysis/stall.h"
#include "coordinator/analysis/story.h"

struct writer {
	const struct wait_graph *waits;
	const struct charge *charges;
	struct arena *arena; /* the verdict's */
};

static uint32_t first_rank(const struct finding *finding)
{
	return finding->ranks.ranges->first;
}

/* The rank whose operation that of @rank, in a cycle, is held against. */
static uint32_t find_opponent(const struct wait_graph *waits, uint32_t rank)
{
	return wait_graph_meeting(waits, waits->awaited_in[rank])->rank;
}

/* Ranks may have got through a collective with unequal sizes, and be waiting in the next one. */
static bool find_unequal_sizes(const struct stance *own, const struct stance *other,
			       const struct operation *ret[2])
{
	ret[0] = stance_counterpart(own, other);
	ret[1] = other->operation;
	if (!ret[0]) {
		ret[0] = own->operation;
		ret[1] = stance_counterpart(other, own);
	}
	return ret[0] && ret[1] && text_equal(ret[0]->name, ret[1]->name) &&
	       operation_signature(ret[0]) != operation_signature(ret[1]);
}

static enum cause cause_of_cycle(const struct wait_graph *waits, uint32_t rank)
{
	const struct stance *own = &waits->stances[rank];
	const struct stance *other = &waits->stances[find_opponent(waits, rank)];
	const struct operation *pair[2];

	if (own->peer != RANK_NONE || other->peer != RANK_NONE ||
	    call_is_transfer(own->outline->call.kind) ||
	    call_is_transfer(other->outline->call.kind))
		return CAUSE_WAIT_CYCLE;
	return find_unequal_sizes(own, other, pair) ? CAUSE_SIZE_MISMATCH
						    : CAUSE_COLLECTIVE_MISMATCH;
}

static enum cause cause_of(const struct wait_graph *waits, uint32_t rank, enum basis basis)
{
	switch (basis) {
	case BASIS_ROOT:
		return story_cause(waits->roll, rank, &waits->stances[rank]);
	case BASIS_BEHIND:
		return CAUSE_FELL_BEHIND;
	case BASIS_GPU_FAULT:
		return CAUSE_GPU_FAULT;
	case BASIS_NOT_STARTED:
		return CAUSE_GPU_BEHIND;
	case BASIS_GPU_STALLED:
		return stall_cause(waits->roll, rank);
	case BASIS_ALONE:
		return CAUSE_COLLECTIVE_MISMATCH;
	case BASIS_LOCK_HOLDER:
		return CAUSE_LOCK_HELD_IN_WAIT;
	case BASIS_UNSEEN:
		return CAUSE_RANKS_UNSEEN;
	case BASIS_INSIDE:
		return CAUSE_OPERATION_STUCK;
	case BASIS_STALLED:
		return CAUSE_ALL_STALLED;
	case BASIS_STRAGGLER:
		return CAUSE_STRAGGLER;
	default:
		return cause_of_cycle(waits, rank);
	}
}

static uint64_t finding_key(const struct writer *writer, uint32_t rank, enum cause cause)
{
	const struct wait_graph *waits = writer->waits;
	const struct charge *charge = &writer->charges[rank];
	const struct frame *place = waits->stances[rank].place;
	uint64_t key = hash_number(charge->basis, 2 * charge->confidence + charge->is_blamed);

	if (basis_is_cycle(charge->basis))
		return hash_number(key, waits->components.of_node[rank]);
	if (charge->basis == BASIS_GPU_FAULT)
		return hash_number(key, rank);
	if (charge->basis == BASIS_GPU_STALLED)
		return hash_number(key, stall_key(waits->roll, rank));
	if (charge->basis == BASIS_UNSEEN)
		return hash_number(key, waits->roll->ranks[rank].presence);
	if (charge->basis == BASIS_INSIDE)
		return hash_text(key, stance_operation_name(&waits->stances[rank]));
	if (cause == CAUSE_BUSY || cause == CAUSE_STRAGGLER)
		return hash_text(hash_number(key, cause), place ? place->function : "");
	return hash_number(hash_number(key, cause), waits->stances[rank].outline->site);
}

/* "all_reduce #4811 of group tp {136-143}", "recv from rank 3", "MPI_Barrier". */
static const char *describe_wait(const struct writer *writer, const struct stance *stance)
{
	struct arena *arena = writer->arena;
	const char *name = stance_operation_name(stance);

	if (stance->posture == POSTURE_LOCKED_OUT)
		return arena_printf(arena, "a file lock that rank %u holds", stance->peer);
	if (stance->peer != RANK_NONE)
		return arena_printf(arena, "%s %s rank %u", name,
				    strstr(name, "send") ? "to" : "from", stance->peer);
	if (!stance->operation || stance->operation->kind != OPERATION_COLLECTIVE)
		return name;

	const struct group *group = groups_find(&writer->waits->groups, stance->group);
	struct rankset members = { &(struct rank_range){ 0, writer->waits->roll->rank_count - 1 },
				   1 };

	if (group && group->members)
		members = rankset_of(arena, group->members, group->member_count);
	return arena_printf(arena, "%s #%" PRIu64 " of group %s {%s%s}", name,
			    stance->operation->sequence, comm_group_label(stance->group),
			    rankset_text(&members, arena, PHRASE_RANKS_WIDTH),
			    group && group->is_inferred ? ", as far as is known" : "");
}

/* What @rank owes the others. */
static const char *describe_debt(const struct writer *writer, uint32_t rank)
{
	const struct wait_graph *waits = writer->waits;
	const struct stance *stance = &waits->stances[rank];

	if (!waits->awaited_in[rank])
		return "no rank is seen to wait for it";

	const struct meeting *meeting = wait_graph_meeting(waits, waits->awaited_in[rank]);
	const struct stance *waiter = &waits->stances[meeting->rank];
	const char *wait = describe_wait(writer, waiter);

	if (meeting->kind == MEETING_LOCK)
		return arena_printf(writer->arena, "holds a file lock that keeps %s waiting",
				    phrase_count(writer->arena, meeting->waiter_count, "rank"));
	if (meeting->kind == MEETING_TRANSFER)
		return arena_printf(writer->arena, "keeps rank %u waiting in %s", meeting->rank,
				    stance_operation_name(waiter));
	if (stance->posture == POSTURE_UNSEEN || meeting->is_guess || !stance->recorder)
		return arena_printf(writer->arena, "%s %s",
				    stance->posture == POSTURE_UNSEEN ? "may be missing from"
				    : call_is_transfer(waiter->outline->call.kind)
					    ? "has not answered"
					    : "is missing from",
				    wait);
	return arena_printf(
		writer->arena, "%s %s",
		stance_counterpart(stance, waiter) ? "is needed to finish" : "never entered", wait);
}

/* True if the calls of the two would match, but for their tags or roots. */
static bool have_other_terms(const struct wait_graph *waits, uint32_t rank, uint32_t opponent)
{
	const struct stance *own = &waits->stances[rank], *other = &waits->stances[opponent];

	return stance_terms_differ(own, other) &&
	       (own->peer == opponent
			? other->peer == rank &&
				  other->outline->call.kind != own->outline->call.kind
			: own->operation && stance_counterpart(own, other) == own->operation);
}

static const char *describe_cycle(const struct writer *writer, const struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t rank = first_rank(finding), opponent = find_opponent(waits, rank);
	const char *own = describe_wait(writer, &waits->stances[rank]);
	const char *other = describe_wait(writer, &waits->stances[opponent]);
	struct arena *arena = writer->arena;
	const struct operation *pair[2];

	if (have_other_terms(waits, rank, opponent))
		return arena_printf(
			arena, "rank %u passed %s=%" PRId64 " to %s, and rank %u %s=%" PRId64, rank,
			waits->stances[rank].term->name, waits->stances[rank].term->integer, own,
			opponent, waits->stances[opponent].term->name,
			waits->stances[opponent].term->integer);

	switch (writer->charges[rank].basis) {
	case BASIS_LOCK_HOLDER:
		return arena_printf(arena,
				    "waits in %s while it holds a file lock that others need", own);
	case BASIS_SKIPPED:
		if (waits->stances[opponent].peer != RANK_NONE)
			return arena_printf(arena,
					    "is in %s with one operation fewer than others there, "
					    "and keeps rank %u in %s",
					    own, opponent, other);
		return arena_printf(arena, "skipped %s, which others like it have finished", other);
	case BASIS_MINORITY:
		if (find_unequal_sizes(&waits->stances[rank], &waits->stances[opponent], pair))
			return arena_printf(
				arena, "passed %s to %s #%" PRIu64 ", and the others %s",
				pair[0]->input, pair[0]->name, pair[0]->sequence, pair[1]->input);
		return arena_printf(arena, "is in %s, and the others are in %s", own, other);
	default:
		return finding->cause == CAUSE_WAIT_CYCLE
			       ? "wait for each other, and none is the odd one out"
			       : "disagree on the operation, and no majority says which is right";
	}
}

static const char *describe(const struct writer *writer, const struct finding *finding)
{
	uint32_t rank = first_rank(finding);
	const struct stance *stance = &writer->waits->stances[rank];
	struct arena *arena = writer->arena;

	switch (writer->charges[rank].basis) {
	case BASIS_ROOT:
	case BASIS_UNSEEN:
		return describe_debt(writer, rank);
	case BASIS_BEHIND:
		return arena_printf(arena, "has not finished %s, and its peers have",
				    describe_wait(writer, stance));
	case BASIS_GPU_FAULT:
		return hardware_describe_fault(writer->waits, rank, arena);
	case BASIS_GPU_STALLED:
		return stall_describe(writer->waits, rank, arena);
	case BASIS_NOT_STARTED:
		return arena_printf(
			arena, "has issued %s, but its GPU has not begun it, and the others' have",
			describe_wait(writer, stance));
	case BASIS_ALONE:
		return arena_printf(arena, "is the only rank in %s; all others idle at one place",
				    describe_wait(writer, stance));
	case BASIS_INSIDE:
		return arena_printf(arena, "%s %s",
				    wait_graph_meeting(writer->waits,
						       wait_graph_meeting_of(writer->waits, rank))
						    ->is_full
					    ? "every member is inside"
					    : "no member is known to be missing from",
				    describe_wait(writer, stance));
	case BASIS_STALLED:
		return "no rank waits for another, and none moves";
	case BASIS_STRAGGLER:
		return "the others keep waiting for it";
	default:
		return describe_cycle(writer, finding);
	}
}

static void add_cycle(const struct writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t component = waits->components.of_node[first_rank(finding)];
	uint32_t *nodes = NULL, *members = NULL, member_count = 0;
	bool is_known = true;

	for (uint32_t rank = 0; rank < waits->roll->rank_count; rank++)
		if (waits->components.of_node[rank] == component &&
		    arena_append(waits->roll->arena, members, member_count))
			members[member_count - 1] = rank;
	finding->side_count =
		rows_make(waits, members, member_count, writer->arena, &finding->sides);

	uint32_t count =
		graph_find_cycle(&waits->graph, &waits->components, first_rank(finding), &nodes);

	/* Ranks and meetings alternate. */
	for (uint32_t i = 1; i < count; i += 2)
		is_known &= !wait_graph_meeting(waits, nodes[i])->is_guess;
	finding->cycle = arena_new(writer->arena, uint32_t, FINDING_CYCLE_MAX);
	if (!is_known || !finding->cycle)
		return;
	finding->cycle_length = count / 2;
	finding->cycle_count = MIN(count / 2, FINDING_CYCLE_MAX);
	for (size_t i = 0; i < finding->cycle_count; i++)
		finding->cycle[i] = nodes[2 * i];
}

static void add_differences(const struct writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t rank = first_rank(finding), node = waits->awaited_in[rank];

	if (!node || node == wait_graph_meeting_of(waits, rank))
		return;

	uint32_t peers[2] = { find_opponent(waits, rank), find_opponent(waits, rank) };

	for (uint32_t other = peers[0]; other < waits->roll->rank_count; other++)
		if (wait_graph_meeting_of(waits, other) == node)
			peers[1] = other;
	story_tell_differences(waits->roll, rank, peers, writer->arena, finding);
}

static void add_whereabouts(const struct writer *writer, struct finding *finding)
{
	struct roll *roll = writer->waits->roll;
	uint32_t rank = first_rank(finding);
	const struct stance *stance = &writer->waits->stances[rank];
	const struct process *orphan = roll_next_child(roll, rank, NULL);
	struct arena *arena = writer->arena;

	if (stance->posture == POSTURE_EXITED || stance->posture == POSTURE_UNSEEN)
		finding_add_clue(finding, arena, absence_reason(roll, roll->ranks[rank].presence));
	if (stance->posture == POSTURE_EXITED && orphan)
		finding_add_clue(finding, arena,
				 arena_printf(arena,
					      "it left pid %u (%s) behind, which may keep its "
					      "connections open",
					      orphan->pid, orphan->name));
	if (stance->posture == POSTURE_UNSEEN)
		return;
	if (finding->cause == CAUSE_STRAGGLER)
		story_tell_time_spent(roll, rank, arena, finding);
	else
		story_tell(roll, rank, arena, finding);

	/* A dump has no threads, but may have kept the line that issued the operation. */
	if (finding->clue_count == 1 && stance->place) {
		struct clue *clue =
			finding_add_clue(finding, arena, "it issued that operation from");

		if (clue)
			clue->frames[clue->frame_count++] = stance->place;
	}
}

static void complete(const struct writer *writer, struct finding *finding)
{
	uint32_t rank = first_rank(finding);

	finding->process = writer->waits->roll->ranks[rank].process;
	finding->host = writer->waits->roll->ranks[rank].host;
	finding->next_step = cause_advice(finding->cause);
	finding_add_clue(finding, writer->arena, describe(writer, finding));
	add_whereabouts(writer, finding);
	if (basis_is_cycle(writer->charges[rank].basis))
		add_cycle(writer, finding);
	if (finding->is_blamed && finding->cause != CAUSE_STRAGGLER)
		add_differences(writer, finding);
}

static int compare_findings(const void *a, const void *b)
{
	const struct finding *left = a, *right = b;

	return array_order(right->is_blamed, left->is_blamed)
		       ?: array_order(right->confidence, left->confidence)
		       ?: array_order(first_rank(left), first_rank(right));
}

static void gather(const struct writer *writer, struct verdict *verdict)
{
	_cleanup_(index_deinit) struct index keys = { 0 };
	struct roll *roll = writer->waits->roll;

	for (uint32_t rank = 0; rank < roll->rank_count; rank++) {
		const struct charge *charge = &writer->charges[rank];

		if (charge->basis == BASIS_NONE)
			continue;

		enum cause cause = cause_of(writer->waits, rank, charge->basis);
		uint32_t number = index_add(&keys, roll->arena, finding_key(writer, rank, cause));

		if (number == verdict->finding_count &&
		    arena_append(writer->arena, verdict->findings, verdict->finding_count))
			verdict->findings[number] = (struct finding){
				.cause = cause,
				.confidence = charge->confidence,
				.is_blamed = charge->is_blamed,
			};
		if (number >= verdict->finding_count)
			return;
		rankset_append(&verdict->findings[number].ranks, writer->arena, rank);
		if (charge->is_blamed)
			rankset_append(&verdict->culprits, writer->arena, rank);
	}
}

/* Ranks that are only inside an operation say more in a row, beside the others, than alone. */
static void write_rows(const struct writer *writer, struct verdict *verdict)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t *ranks = arena_new(waits->roll->arena, uint32_t, waits->roll->rank_count + 1);
	uint32_t count = 0;

	for (uint32_t rank = 0; ranks && rank < waits->roll->rank_count; rank++) {
		enum basis basis = writer->charges[rank].basis;
		enum posture posture = waits->stances[rank].posture;

		if (posture != POSTURE_UNSEEN && posture != POSTURE_EXITED &&
		    (basis == BASIS_NONE || basis == BASIS_INSIDE))
			ranks[count++] = rank;
	}
	verdict->row_count = rows_make(waits, ranks, count, writer->arena, &verdict->rows);
}

void findings_write(const struct wait_graph *waits, const struct charge *charges,
		    struct verdict *verdict)
{
	struct writer writer = { waits, charges, &verdict->arena };

	gather(&writer, verdict);
	if (verdict->arena.failed || waits->roll->arena->failed) {
		verdict->finding_count = 0;
		return;
	}
	array_sort(verdict->findings, verdict->finding_count, compare_findings);
	verdict->finding_count = MIN(verdict->finding_count, VERDICT_FINDINGS_MAX);
	for_each_item(finding, verdict->findings, verdict->finding_count)
		complete(&writer, finding);
	write_rows(&writer, verdict);
}
