// SPDX-License-Identifier: MIT
/* The rules for where the waits end: at a rank that waits for nobody, or in an operation. */
#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/thresholds.h"

/* The ranks that no wait is known to need, though some may. */
struct guesses {
	uint32_t certain; /* blamed on better grounds than a guess */
	uint32_t seen;	  /* reached only by a guess */
	uint32_t final;	  /* those of them that are stopped, dead or deadlocked */
	uint32_t unseen;
	uint32_t collective_waiters;
	uint32_t working_waiters; /* in anything but the teardown of a group */
};

static struct guesses count_guesses(const struct wait_graph *waits, const struct suspects *earlier)
{
	struct guesses guesses = { 0 };

	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		const struct wait_node *wait = wait_graph_awaiting(waits, rank);
		bool is_seen = state->activity != ACTIVITY_UNSEEN;

		if (rank_state_waits(state)) {
			enum call_kind kind = state->info->call.kind;

			guesses.collective_waiters += !call_is_transfer(kind) &&
						      kind != CALL_STORE && kind != CALL_TEARDOWN;
			guesses.working_waiters += kind != CALL_TEARDOWN;
			guesses.certain += earlier->ranks[rank].is_blamed;
		} else if (wait && wait->is_guess) {
			guesses.seen += is_seen;
			guesses.unseen += !is_seen;
			guesses.final += rank_state_is_final(state);
		} else {
			guesses.certain +=
				(wait && is_seen) || state->activity == ACTIVITY_DEADLOCKED;
		}
	}
	return guesses;
}

/* A guess blames only a rank that has no rival, or a few that a collective must have needed. */
static struct suspect weigh_guess(const struct guesses *guesses, const struct rank_state *state,
				  struct suspect suspect)
{
	bool is_only = guesses->seen == 1 && !guesses->unseen && !guesses->certain;

	suspect.cannot_resolve &= guesses->seen == guesses->final && !guesses->unseen &&
				  (state->activity != ACTIVITY_EXITED || guesses->working_waiters);
	if (is_only) {
		suspect.doubts = rank_state_is_final(state) ? 0 : DOUBT_GUESSED_WAIT;
		return suspect;
	}
	/* A rank that has finished its work exits, and may be needed by nobody. */
	if (state->activity == ACTIVITY_EXITED && !guesses->collective_waiters)
		return (struct suspect){ .doubts = DOUBT_NOT_AWAITED };
	suspect.doubts = DOUBT_GUESSED_WAIT;
	if (rank_state_is_final(state))
		return suspect;
	suspect.doubts |= DOUBT_OTHER_CANDIDATES;
	suspect.is_blamed = !guesses->certain && !guesses->final &&
			    guesses->seen <= guesses->collective_waiters;
	return suspect;
}

/* Others wait for it, and it waits for nobody. A rank that cannot run is named in any case. */
void blame_awaited(const struct wait_graph *waits, struct suspects *ret)
{
	struct guesses guesses = count_guesses(waits, ret);

	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		const struct wait_node *wait = wait_graph_awaiting(waits, rank);
		bool is_deadlocked = state->activity == ACTIVITY_DEADLOCKED;
		struct suspect suspect = {
			.is_blamed = true,
			.cannot_resolve =
				rank_state_is_final(state) &&
				(state->activity != ACTIVITY_STOPPED || !state->has_run) &&
				state->same_wait_throughout &&
				(is_deadlocked || (wait && wait->same_wait_throughout)),
		};

		if (state->activity == ACTIVITY_STOPPED && !wait)
			suspect = (struct suspect){ .doubts = DOUBT_NOT_AWAITED };
		else if (rank_state_waits(state) || state->activity == ACTIVITY_UNSEEN ||
			 rank_state_is_in_own_kernel(state) || (!wait && !is_deadlocked))
			continue;
		else if (state->may_be_waiting && !rank_state_is_final(state))
			suspect = (struct suspect){ .doubts = DOUBT_MAY_BE_WAITING };
		else if (!is_deadlocked && wait->is_guess)
			suspect = weigh_guess(&guesses, state, suspect);
		suspects_add(ret, rank, suspect);
	}
}

void blame_unseen(const struct wait_graph *waits, struct suspects *ret)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (waits->states[rank].activity == ACTIVITY_UNSEEN && waits->awaited_in[rank])
			suspects_add(ret, rank, (struct suspect){ .doubts = DOUBT_NOT_SEEN });
}

/* It is still in an operation that its peers have finished, and not for want of their data. */
void blame_left_behind(const struct wait_graph *waits, struct suspects *ret)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (wait_graph_ends_in_wait(waits, rank) &&
		    wait_graph_waiting_in(waits, rank)->finished_by_peers &&
		    !waits->states[rank].operations->lacks_data)
			suspects_add(
				ret, rank,
				(struct suspect){ .doubts = DOUBT_INFERRED, .is_blamed = true });
}

/* It is in an operation that lacks no member, as far as is known. */
void blame_none_missing(const struct wait_graph *waits, struct suspects *ret)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (wait_graph_ends_in_wait(waits, rank))
			suspects_add(ret, rank,
				     (struct suspect){
					     .doubts = wait_graph_waiting_in(waits, rank)->is_full
							       ? DOUBT_INFERRED
							       : DOUBT_UNKNOWN_MEMBERS });
}

/* True for a rank that does nothing of its own: it sleeps, waits for a lock, or is exiting. */
static bool is_idling(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_state *state = &waits->states[rank];

	if (state->activity != ACTIVITY_NOT_WAITING || state->is_on_gpu || !state->chain->count ||
	    rank_state_find_work(waits->table, rank, state).kind)
		return false;

	enum wait_kind kind = state->chain->links->thread->activity->wait.kind;

	return state->info->marks & MARK_AT_EXIT || kind == WAIT_SLEEP ||
	       (kind == WAIT_FUTEX && !(state->info->marks & MARK_LOADER_WAIT));
}

/*
 * One rank waits for all the others, which idle at one place. Most likely they wait for it in turn,
 * by some means that cannot be seen: a file to appear, a lock that names no owner.
 */
void blame_lone_waiter(const struct wait_graph *waits, struct suspects *ret)
{
	uint32_t count = waits->table->rank_count;

	if (waits->waiter_count != 1 || count < 3)
		return;

	uint32_t waiter = waits->nodes->rank;

	for (uint32_t rank = 0; rank < count; rank++)
		if (rank != waiter &&
		    (!waits->awaited_in[rank] || !is_idling(waits, rank) ||
		     waits->states[rank].info->site != waits->states[!waiter].info->site))
			return;
	suspects_add(ret, waiter,
		     (struct suspect){ .doubts = DOUBT_OTHER_CANDIDATES, .is_blamed = true });
}

/* No rank waits for another, and all are blocked, or poll on one line where they used to move. */
void blame_all_stalled(const struct wait_graph *waits, struct suspects *ret)
{
	uint32_t count = waits->waiter_count ? 0 : waits->table->rank_count;
	bool has_history = false, is_polling = false;

	for (uint32_t rank = 0; rank < count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		bool is_asleep = rank_state_is_in_timed_sleep(state);

		has_history |= state->operations->gap_count >= HISTORY_GAPS_MIN;
		if (state->has_background_progress)
			return;
		if (!state->observation_count || state->activity == ACTIVITY_STOPPED)
			continue;
		if (state->is_on_gpu || rank_state_find_work(waits->table, rank, state).kind ||
		    (is_asleep && !state->same_line_throughout))
			return;
		is_polling |= is_asleep;
	}
	for (uint32_t rank = 0; rank < count && (has_history || !is_polling); rank++)
		if (waits->states[rank].observation_count)
			suspects_add(ret, rank,
				     (struct suspect){ .doubts = is_polling ? DOUBT_OTHER_CANDIDATES
									    : DOUBT_INFERRED });
}
