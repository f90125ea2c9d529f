// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/reasons.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/explain/hardware_evidence.h"
#include "coordinator/analysis/explain/local_cause.h"
#include "coordinator/analysis/explain/logged_evidence.h"
#include "coordinator/analysis/explain/operation_evidence.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/ranks/driver.h"
#include "coordinator/analysis/ranks/raised.h"

static const char *describe_transfer(const char *name, bool is_send, uint32_t peer,
				     struct arena *arena)
{
	return arena_printf(arena, "%s %s rank %u", name, is_send ? "to" : "from", peer);
}

static const char *describe_operation(const struct wait_graph *waits, const struct comm_group *view,
				      const struct operation *operation, struct arena *arena)
{
	if (operation->peer >= 0)
		return describe_transfer(operation->name, operation->kind == OPERATION_SEND,
					 operation->peer, arena);
	if (operation->kind != OPERATION_COLLECTIVE)
		return operation->name;

	const struct process_group *group = process_groups_find(&waits->operations->groups, view);
	struct rankset members = { &(struct rank_range){ 0, waits->table->rank_count - 1 }, 1 };

	if (group && group->members)
		members = rankset_of(arena, group->members, group->member_count);
	return arena_printf(arena, "%s #%" PRIu64 " of group %s (%s%s)", operation->name,
			    operation->sequence, comm_group_label(view),
			    group && group->is_inferred ? "members unknown; used by " : "",
			    wording_ranks(arena, &members));
}

/* "all_reduce #4811 of group tp {136-143}", "recv from rank 3", "barrier". */
static const char *describe_wait(const struct wait_graph *waits, uint32_t rank, struct arena *arena)
{
	const struct rank_state *state = &waits->states[rank];
	const struct operation *operation = state->operation ?: state->queued;

	if (state->activity == ACTIVITY_WAITING_FOR_LOCK)
		return arena_printf(arena, "a file lock that rank %u holds", state->peer);
	if (operation && state->batch_size)
		return arena_printf(arena, "a batch of %u transfers", state->batch_size);
	if (operation)
		return describe_operation(waits, state->group, operation, arena);
	if (state->peer != RANK_NONE)
		return describe_transfer(rank_state_operation_name(state),
					 rank_state_is_send(state), state->peer, arena);
	return rank_state_operation_name(state);
}

/* The host of a GPU only issues an operation. Whether it is in it, only the GPU's state tells. */
static bool is_known_inside(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	return !state->operation || !state->is_on_gpu || wait_graph_has_begun(waits, rank);
}

/* The name of the member of @waiter's batch that has @rank at its other end. */
static const char *name_transfer_with(const struct rank_state *waiter, uint32_t rank)
{
	for (uint32_t i = 0; waiter->operation && i < waiter->batch_size; i++)
		if ((uint32_t)waiter->operation[i].peer == rank)
			return waiter->operation[i].name;
	return rank_state_operation_name(waiter);
}

/* What @rank owes the others. */
static const char *describe_missing(const struct wait_graph *waits, uint32_t rank,
				    struct arena *arena)
{
	const struct rank_state *state = &waits->states[rank];
	const struct wait_node *wait = wait_graph_awaiting(waits, rank);

	if (state->queued || (state->operation && state->kernel_is_overdue))
		return arena_printf(arena, "has issued %s, but its GPU is still in earlier work",
				    describe_wait(waits, rank, arena));
	if (state->kernel_is_overdue)
		return wait ? "keeps the others waiting while it waits for its GPU"
			    : "waits for its GPU, which is in a kernel of its own";
	if (!wait)
		return "no rank is seen to wait for it";

	const struct rank_state *waiter = &waits->states[wait->rank];
	const char *what = describe_wait(waits, wait->rank, arena);

	if (wait->kind == NODE_LOCK)
		return arena_printf(arena, "holds a file lock that keeps %s waiting",
				    wording_count(arena, wait->waiter_count, "rank"));
	if (wait->kind == NODE_TRANSFER)
		return arena_printf(arena, "keeps rank %u waiting in %s", wait->rank,
				    name_transfer_with(waiter, rank));
	if (!waiter->operation && waiter->is_on_gpu && state->activity != ACTIVITY_UNSEEN)
		return "is held up while the others wait for their GPUs, most likely for it";
	if (text_equal(what, "wait"))
		what = "the operation that the others wait for";
	if (state->activity == ACTIVITY_UNSEEN || wait->is_guess ||
	    !(state->operations->knows & KNOWS_GROUPS))
		return arena_printf(arena, "%s %s",
				    state->activity == ACTIVITY_UNSEEN ? "may be missing from"
				    : call_is_transfer(waiter->info->call.kind) ? "has not answered"
										: "is missing from",
				    what);
	return arena_printf(arena, "%s %s",
			    rank_state_counterpart(state, waiter) ? "has not finished its part of"
								  : "has not issued",
			    what);
}

static const char *describe_inside(const struct wait_graph *waits, uint32_t rank,
				   struct arena *arena)
{
	bool is_full = wait_graph_waiting_in(waits, rank)->is_full;

	if (!waits->states[rank].operation && waits->states[rank].is_on_gpu)
		return "they wait for their GPUs, and none is known to be behind";

	bool is_inside = is_known_inside(waits, rank);
	const char *wait = describe_wait(waits, rank, arena);

	if (is_full)
		return arena_printf(arena, "every member %s %s",
				    is_inside ? "is inside" : "has issued", wait);
	return arena_printf(arena,
			    is_inside ? "no member is known to be missing from %s"
				      : "they have issued %s, and no member is known to be missing",
			    wait);
}

/* Ranks may have got through a collective with unequal sizes, and be waiting in the next one. */
static bool find_unequal_sizes(const struct rank_state *own, const struct rank_state *other,
			       const struct operation *ret[2])
{
	ret[0] = rank_state_counterpart(own, other);
	ret[1] = other->operation;
	if (!ret[0]) {
		ret[0] = own->operation;
		ret[1] = rank_state_counterpart(other, own);
	}
	return ret[0] && ret[1] && text_equal(ret[0]->name, ret[1]->name) &&
	       operation_signature(ret[0]) != operation_signature(ret[1]);
}

/* Sizes also differ where a rank has skipped or added a collective, and so is in another one. */
static bool is_out_of_step(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *own = &waits->states[rank];
	struct divergence divergence = operation_evidence_find_divergence(waits, rank);

	if (!divergence.own || !own->operation)
		return false;

	/* It may have got through the one with unequal sizes. */
	bool is_past = rank_state_counterpart(
			       own, &waits->states[wait_graph_awaiting(waits, rank)->rank]) !=
		       own->operation;

	return divergence.sequence < own->operation->sequence - is_past ||
	       (!divergence.is_only_own && !divergence.is_only_other);
}

static enum cause cause_of_cycle(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *own = &waits->states[rank];
	const struct rank_state *other = &waits->states[wait_graph_awaiting(waits, rank)->rank];
	const struct operation *pair[2];

	/* It has left the job early, so no peer or tag is at fault. */
	if (own->info->call.kind == CALL_TEARDOWN)
		return CAUSE_COLLECTIVE_MISMATCH;
	if (own->peer != RANK_NONE || other->peer != RANK_NONE ||
	    call_is_transfer(own->info->call.kind) || call_is_transfer(other->info->call.kind))
		return CAUSE_WAIT_CYCLE;
	return find_unequal_sizes(own, other, pair) && !is_out_of_step(waits, rank)
		       ? CAUSE_SIZE_MISMATCH
		       : CAUSE_COLLECTIVE_MISMATCH;
}

/* True if the calls of the two would match, but for their tags or roots. */
static bool have_other_tags_or_roots(const struct wait_graph *waits, uint32_t rank,
				     uint32_t opponent)
{
	const struct rank_state *own = &waits->states[rank], *other = &waits->states[opponent];

	return rank_state_tags_or_roots_differ(own, other) &&
	       (own->peer == opponent
			? other->peer == rank && other->info->call.kind != own->info->call.kind
			: own->operation && rank_state_counterpart(own, other) == own->operation);
}

static const char *describe_tags_or_roots(const struct wait_graph *waits, uint32_t rank,
					  struct arena *arena)
{
	uint32_t opponent = wait_graph_awaiting(waits, rank)->rank;
	const struct variable *own = waits->states[rank].tag_or_root;
	const struct variable *other = waits->states[opponent].tag_or_root;

	return arena_printf(arena, "rank %u passed %s=%" PRId64 " to %s, and rank %u %s=%" PRId64,
			    rank, own->name, own->integer, describe_wait(waits, rank, arena),
			    opponent, other->name, other->integer);
}

static const char *describe_skip(const struct wait_graph *waits, uint32_t rank, struct arena *arena)
{
	uint32_t opponent = wait_graph_awaiting(waits, rank)->rank;
	const char *other = describe_wait(waits, opponent, arena);

	if (waits->states[opponent].peer == RANK_NONE)
		return arena_printf(arena, "skipped %s, which others like it have finished", other);
	return arena_printf(arena,
			    "is in %s, having issued one operation fewer than the others there: it "
			    "has most likely skipped its side of rank %u's %s",
			    describe_wait(waits, rank, arena), opponent,
			    rank_state_operation_name(&waits->states[opponent]));
}

static const char *describe_minority(const struct wait_graph *waits, uint32_t rank,
				     struct arena *arena)
{
	uint32_t opponent = wait_graph_awaiting(waits, rank)->rank;
	const struct operation *pair[2];

	const struct rank_state *own = &waits->states[rank], *other = &waits->states[opponent];
	bool is_inside = is_known_inside(waits, rank) && is_known_inside(waits, opponent);

	if (find_unequal_sizes(own, other, pair))
		return arena_printf(
			arena, "passed %s to %s #%" PRIu64 ", and the others %s%s", pair[0]->input,
			pair[0]->name, pair[0]->sequence, pair[1]->input,
			is_out_of_step(waits, rank) ? ", from another line: it is out of step"
						    : "");

	bool is_same_turn = rank_state_is_collective(own) && rank_state_is_collective(other) &&
			    rank_state_counterpart(own, other) == own->operation;
	bool is_alone = wait_graph_awaiting(waits, rank)->waiter_count == 1;

	return arena_printf(
		arena,
		is_inside ? "is in %s, and %s %s in %s" : "has issued %s, and %s %s issued %s",
		describe_wait(waits, rank, arena),
		is_alone ? arena_printf(arena, "rank %u", opponent) : "the others",
		is_inside  ? (is_alone ? "is" : "are")
		: is_alone ? "has"
			   : "have",
		is_same_turn ? other->operation->name : describe_wait(waits, opponent, arena));
}

/* A rank that is blocked, stopped or at work has that as its cause, whatever it has raised. */
static bool yields_to_exception(enum cause cause)
{
	return cause_has(cause, TRAIT_MAY_FOLLOW_ERROR) && !cause_has(cause, TRAIT_BLAMES_NO_RANK);
}

/* All ranks may do their ordinary work inside one handler, as after a failed import. */
static bool is_shared_with_waiter(const struct wait_graph *waits, uint32_t rank,
				  const struct exception *exception)
{
	const struct wait_node *wait = wait_graph_awaiting(waits, rank);
	const struct exception *other =
		wait && wait->rank != rank
			? raised_find(waits->table, wait->rank, waits->states[wait->rank].chain)
				  .exception
			: NULL;

	return exception && other && exception->stack_id == other->stack_id &&
	       text_equal(exception->type, other->type);
}

enum cause reason_cause(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule)
{
	int cause = blame_rule_cause(rule);

	if (cause == CAUSE_FROM_THREADS)
		cause = local_cause(&waits->states[rank]);
	else if (cause == CAUSE_FROM_OPERATIONS)
		cause = cause_of_cycle(waits, rank);
	if (!yields_to_exception(cause))
		return cause;

	struct raised raised = raised_find(waits->table, rank, waits->states[rank].chain);

	if (!raised.link || raised.is_echo)
		return cause;
	return is_shared_with_waiter(waits, rank, raised.exception) ? cause : CAUSE_EXCEPTION;
}

static uint64_t exception_key(const struct wait_graph *waits, uint32_t rank)
{
	struct raised raised = raised_find(waits->table, rank, waits->states[rank].chain);

	return raised.exception ? raised.exception->stack_id : 0;
}

uint64_t reason_key(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule)
{
	const struct rank_state *state = &waits->states[rank];

	if (blame_rule_is_cycle(rule))
		return hash_number(waits->components.of_node[rank], rule);

	enum cause cause = reason_cause(waits, rank, rule);
	uint64_t key = hash_number(cause, rule);

	if (rule == RULE_STOPPED_LINK || rule == RULE_LATE_GPU)
		return key;
	if (blame_rule_is_stuck_operation(rule))
		return hash_text(hash_number(cause, is_known_inside(waits, rank)),
				 rank_state_operation_name(state));
	if (rule == RULE_REPORTED)
		return hash_text(key, rank_table_logged(waits->table, rank)->missing_from);
	switch (cause) {
	case CAUSE_DRIVER_STUCK:
		return key;
	case CAUSE_EXCEPTION:
		return hash_number(hash_number(key, state->info->site), exception_key(waits, rank));
	case CAUSE_GPU_FAULT:
		return hash_number(key, rank);
	case CAUSE_RANKS_UNSEEN:
		return hash_number(key, waits->table->ranks[rank].visibility);
	case CAUSE_KERNEL_STUCK:
		return hash_text(hash_number(key, state->operations->kernel->stack_id),
				 state->operations->kernel->name);
	case CAUSE_BUSY:
	case CAUSE_STRAGGLER:
		/* Ranks that work are caught on different lines. */
		return hash_text(key, state->place ? state->place->function : "");
	default:
		return hash_number(key, state->info->site);
	}
}

const char *reason_describe(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule,
			    struct arena *arena)
{
	if (blame_rule_is_cycle(rule) &&
	    have_other_tags_or_roots(waits, rank, wait_graph_awaiting(waits, rank)->rank))
		return describe_tags_or_roots(waits, rank, arena);

	const char *wait = describe_wait(waits, rank, arena);
	const char *logged = logged_evidence_describe(waits, rank, rule, arena);

	if (logged)
		return logged;
	switch (rule) {
	case RULE_GPU_FAULT:
		return hardware_describe_fault(waits, rank, arena);
	case RULE_LEFT_BEHIND:
		return arena_printf(arena, "has not finished %s, and its peers have", wait);
	case RULE_LONE_WAITER:
		return arena_printf(arena, "is the only rank in %s; all others idle at one place",
				    wait);
	case RULE_LOCK_HOLDER:
		return arena_printf(
			arena, "waits in %s while it holds a file lock that others need", wait);
	case RULE_SKIPPED:
		return describe_skip(waits, rank, arena);
	case RULE_CYCLE_MEMBERS:
		return cause_of_cycle(waits, rank) == CAUSE_WAIT_CYCLE
			       ? "they wait for each other, and none is the odd one out"
			       : "they disagree on the operation, and no majority says which is "
				 "right";
	case RULE_OTHER_END:
		return "another rank waits for it on a pipe or socket";
	case RULE_UNFINISHED_COMMAND:
		return driver_awaits_results(waits->table)
			       ? "has not finished a command that its driver waits for"
			       : "cannot take the next command from its driver";
	case RULE_NO_COMMANDS:
		return "they have nothing unfinished, and get no work from their driver";
	case RULE_ALL_STALLED:
		return "no rank waits for another, and none moves";
	case RULE_STRAGGLER:
		return "the others keep waiting for it";
	case RULE_LATE_GPU:
		return "its GPU begins collectives late, again and again, though its host issues "
		       "them "
		       "on time";
	default:
		/* A rule needs words of its own only if these do not fit it. */
		if (blame_rule_is_cycle(rule))
			return describe_minority(waits, rank, arena);
		return blame_rule_is_stuck_operation(rule) && rank_state_waits(&waits->states[rank])
			       ? describe_inside(waits, rank, arena)
			       : describe_missing(waits, rank, arena);
	}
}
