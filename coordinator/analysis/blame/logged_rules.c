// SPDX-License-Identifier: MIT
/* The rules for what only a dead job's files say: who failed first, and whom others have named. */
#include "coordinator/analysis/blame/gpu_fault_rules.h"
#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/thresholds.h"

#define for_each_rank(rank, waits) \
	for (uint32_t rank = 0; (rank) < (waits)->table->rank_count; (rank)++)

void blame_logged_xids(const struct wait_graph *waits, struct suspects *ret)
{
	for_each_rank(rank, waits) {
		const struct xid *xid = rank_table_logged(waits->table, rank)->xid;

		if (xid && xid_ends_process(xid))
			suspects_add(ret, rank, (struct suspect){ .is_blamed = true });
	}
}

void blame_first_failure(const struct wait_graph *waits, struct suspects *ret)
{
	for_each_rank(rank, waits)
		if (rank_table_logged(waits->table, rank)->has_failed_first)
			suspects_add(ret, rank, (struct suspect){ .is_blamed = true });
}

static bool is_reported(const struct wait_graph *waits, uint32_t rank)
{
	return *rank_table_logged(waits->table, rank)->reporter &&
	       !rank_state_waits(&waits->states[rank]);
}

/*
 * Ranks that are missing from different operations may only be waiting for each other. If most are
 * missing, the few that are there may be the ones at fault. Only the desync report and Horovod are
 * sure enough to blame.
 */
void blame_reported(const struct wait_graph *waits, struct suspects *ret)
{
	const char *operation = NULL;
	bool differs = false;
	uint32_t count = 0;

	for_each_rank(rank, waits) {
		const char *own = rank_table_logged(waits->table, rank)->missing_from;

		if (!is_reported(waits, rank))
			continue;
		differs |= (operation && strcmp(operation, own) != 0) ||
			   2 * ++count > waits->table->rank_count;
		operation = own;
	}
	for_each_rank(rank, waits) {
		bool is_sure = rank_table_logged(waits->table, rank)->is_report_sure;
		bool is_seen = waits->states[rank].activity != ACTIVITY_UNSEEN;

		/* What the others are known to wait for says more than a report that may be wrong.
		 */
		if (is_reported(waits, rank) && (is_sure || !is_seen || !waits->awaited_in[rank]))
			suspects_add(ret, rank,
				     (struct suspect){ .doubts = differs   ? DOUBT_OTHER_CANDIDATES
								 : is_sure ? DOUBT_INFERRED
									   : DOUBT_MAY_BE_WAITING,
						       .is_blamed = is_sure && !differs });
	}
}

/* A stack with only Python's frames shows no call for these, but they wait for peers or a GPU. */
static bool may_wait_unseen(const struct rank_state *state)
{
	return state->info->marks & MARK_BACKWARD ||
	       state->chain->links->thread->state == THREAD_RUNNING;
}

/* In saved stacks, all ranks but one are on one line, in no call that is known to wait. */
void blame_odd_stack(const struct wait_graph *waits, struct suspects *ret)
{
	uint32_t count = waits->table->rank_count, odd = RANK_NONE;
	const struct rank_state *states = waits->states;
	bool do_others_wait = true;

	if (waits->table->capture->info.source == CAPTURE_LIVE || waits->waiter_count ||
	    count <= CLEAR_MAJORITY - 1)
		return;

	uint64_t usual = states[states[0].info->site != states[1].info->site ? 2 : 0].info->site;

	for_each_rank(rank, waits) {
		bool is_odd = states[rank].info->site != usual;

		if (!states[rank].observation_count || (is_odd && odd != RANK_NONE))
			return;
		odd = is_odd ? rank : odd;
		do_others_wait &= is_odd || may_wait_unseen(&states[rank]);
	}
	if (odd == RANK_NONE)
		return;

	bool is_blamed = do_others_wait &&
			 states[odd].chain->links->thread->state == THREAD_SLEEPING &&
			 !may_wait_unseen(&states[odd]);

	suspects_add(ret, odd,
		     (struct suspect){ .doubts = is_blamed ? DOUBT_GUESSED_WAIT : DOUBT_NOT_AWAITED,
				       .is_blamed = is_blamed });
}
