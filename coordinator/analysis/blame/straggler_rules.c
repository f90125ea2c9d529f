// SPDX-License-Identifier: MIT
/*
 * The rule for ranks that the others keep waiting for, in a job that moves.
 *
 * A straggler works in most samples while the others wait. That is sure if it was also last at
 * recent collectives, and those delays make up half of their span. thresholds.h has the numbers.
 */
#include <sys/param.h>

#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/thresholds.h"

#define PEERS_COMPARED_MAX 8
#define SUSPECTS_CHECKED_MAX 64

/* When the collective @sequence of @view was issued, by its own host's clock; or 0. */
static int64_t issued_ns(const struct rank_operations *operations, const struct comm_group *view,
			 uint64_t sequence)
{
	if (sequence > view->last_issued || view->last_issued - sequence >= view->arrival_count ||
	    operations->last_issue_ns <= 0)
		return 0;
	return operations->last_issue_ns -
	       view->arrival_ages_us[view->last_issued - sequence] * NS_PER_US;
}

/* The same for @rank, by the hub's clock. */
static int64_t arrival_ns(const struct wait_graph *waits, uint32_t rank,
			  const struct comm_group *like, uint64_t sequence)
{
	const struct rank_operations *operations =
		rank < waits->table->rank_count ? waits->states[rank].operations : NULL;
	const struct comm_group *view =
		operations ? rank_operations_find_group(operations, like) : NULL;
	int64_t time_ns = view ? issued_ns(operations, view, sequence) : 0;

	if (time_ns <= 0 || time_ns > INT64_MAX / 2)
		return 0;
	return MAX(time_ns - waits->table->ranks[rank].host->clock_offset_ns, 0);
}

/* When the first and the last member arrived at a collective; both 0 if that is not recorded. */
struct arrivals {
	int64_t first_ns;
	int64_t last_ns;
};

static struct arrivals find_arrivals(const struct wait_graph *waits, const struct comm_group *view,
				     uint64_t sequence)
{
	const struct process_group *group = process_groups_find(&waits->operations->groups, view);
	struct arrivals found = { 0 };

	for (uint32_t i = 0; group && i < group->member_count;
	     i += group->member_count / PEERS_COMPARED_MAX + 1) {
		int64_t time_ns = arrival_ns(waits, group_rank_at(group, i), view, sequence);

		if (time_ns && (!found.first_ns || time_ns < found.first_ns))
			found.first_ns = time_ns;
		found.last_ns = MAX(found.last_ns, time_ns);
	}
	return found;
}

/* How a rank's recent arrivals in one group compare with the others'. */
struct lateness {
	int64_t late_ns; /* the mean delay, if the group spent most of its time on that; else 0 */
	double early_share; /* of the time, for which it waited for a later member */
	double late_share;
};

static struct lateness lateness_in_group(const struct wait_graph *waits, uint32_t rank,
					 const struct comm_group *view)
{
	int64_t end_ns = arrival_ns(waits, rank, view, view->last_issued), start_ns = end_ns;
	double lost_ns = 0, waited_ns = 0;
	uint32_t late_count = 0;

	for (uint32_t i = 0; i < view->arrival_count; i++) {
		int64_t own_ns = arrival_ns(waits, rank, view, view->last_issued - i);
		struct arrivals all = find_arrivals(waits, view, view->last_issued - i);

		if (!own_ns || !all.first_ns)
			continue;
		start_ns = MIN(start_ns, all.first_ns);
		end_ns = MAX(end_ns, all.last_ns);
		waited_ns += MAX(all.last_ns - own_ns, 0);
		if (own_ns - all.first_ns >= LATENESS_MIN_NS) {
			lost_ns += own_ns - all.first_ns;
			late_count++;
		}
	}

	double span_ns = MAX(end_ns - start_ns, 1);
	bool is_late = late_count >= LATE_ARRIVALS_MIN && 2 * lost_ns >= span_ns;

	return (struct lateness){ .late_ns = is_late ? lost_ns / late_count : 0,
				  .early_share = view->arrival_count > LATE_ARRIVALS_MIN
							 ? waited_ns / span_ns
							 : 0,
				  .late_share = lost_ns / span_ns };
}

/* A straggler's partner is late in its next group, by as much as it had to wait. */
static struct lateness lateness_of(const struct wait_graph *waits, uint32_t rank)
{
	const struct rank_operations *operations = waits->states[rank].operations;
	struct lateness worst = { 0 };
	double early_share = 0;

	for (uint32_t i = 0; i < operations->group_count; i++) {
		struct lateness lateness = lateness_in_group(waits, rank, &operations->groups[i]);

		if (lateness.late_ns > worst.late_ns)
			worst = lateness;
		early_share = MAX(early_share, lateness.early_share);
	}
	worst.early_share = early_share;
	if (2 * early_share >= worst.late_share)
		worst.late_ns = 0;
	return worst;
}

static bool is_busy(const struct rank_state *state, unsigned int percent)
{
	return state->observation_count &&
	       100U * state->busy_count >= percent * state->observation_count;
}

/* A few samples can fall in step with the job and miss the waits that arrival times show. */
static uint32_t count_late_ranks(const struct wait_graph *waits)
{
	uint32_t checked = 0, late_count = 0;

	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (is_busy(&waits->states[rank], STRAGGLER_BUSY_PERCENT) &&
		    checked++ < SUSPECTS_CHECKED_MAX)
			late_count += lateness_of(waits, rank).late_ns > 0;
	return late_count;
}

void blame_stragglers(const struct wait_graph *waits, struct suspects *ret)
{
	uint32_t count = waits->table->rank_count, busy_count = 0, other_count = 0;
	uint64_t observations = 0, waiting_observations = 0;

	for_each_item(state, waits->states, count) {
		if (is_busy(state, STRAGGLER_BUSY_PERCENT)) {
			busy_count++;
		} else if (state->observation_count) {
			other_count++;
			observations += state->observation_count;
			waiting_observations += state->observation_count - state->busy_count;
		}
	}
	ret->waiting_percent = observations ? 100 * waiting_observations / observations : 0;
	if (busy_count > other_count || ret->waiting_percent < STRAGGLER_WAITING_PERCENT) {
		ret->doubtful_count = count_late_ranks(waits);
		return;
	}

	for (uint32_t rank = 0; rank < count; rank++) {
		const struct rank_state *state = &waits->states[rank];

		if (!is_busy(state, STRAGGLER_BUSY_PERCENT))
			continue;

		struct lateness lateness = lateness_of(waits, rank);
		int64_t late_ns = lateness.late_ns;
		bool is_plain = is_busy(state, STRAGGLER_BUSY_ALONE_PERCENT) && state->has_moved &&
				100 * lateness.early_share <= 100 - STRAGGLER_BUSY_PERCENT &&
				state->observation_count >= STRAGGLER_SAMPLES_ALONE_MIN &&
				ret->waiting_percent >= STRAGGLER_WAITING_ALONE_PERCENT;

		/* Where nothing counts operations, it shows its own progress only by others'. */
		is_plain |= !(state->operations->knows & KNOWS_GROUPS) &&
			    state->busy_count == state->observation_count &&
			    state->observation_count >= STRAGGLER_SAMPLES_ALONE_MIN &&
			    busy_count == 1 &&
			    ret->waiting_percent >= STRAGGLER_WAITING_ALONE_PERCENT;
		if (!late_ns && !is_plain) {
			ret->doubtful_count++;
			continue;
		}
		suspects_add(ret, rank,
			     (struct suspect){ .doubts = late_ns ? 0 : DOUBT_NO_ARRIVAL_TIMES,
					       .is_blamed = true });
		ret->lateness_ns = MAX(ret->lateness_ns, late_ns);
	}
}
