// SPDX-License-Identifier: MIT
#include "coordinator/analysis/straggler.h"

#include <sys/param.h>

#include "coordinator/analysis/pace.h"

/* Where arrival times agree, the shares of samples that a straggler works and the rest wait. */
#define BUSY_PERCENT 60
#define WAITING_PERCENT 40

/* The same without them. Stages of a healthy pipeline differ, so the bar is high. */
#define BUSY_ALONE_PERCENT 90
#define WAITING_ALONE_PERCENT 80
#define LOOKS_ALONE_MIN 8

#define LATENESS_MIN_NS (50 * NS_PER_MS)
#define LATE_ARRIVALS_MIN 2
#define PEERS_COMPARED_MAX 8

static int64_t arrival_ns(const struct wait_graph *waits, uint32_t rank,
			  const struct comm_group *like, uint64_t sequence)
{
	const struct recorder *recorder =
		rank < waits->roll->rank_count ? waits->stances[rank].recorder : NULL;
	const struct comm_group *view = recorder ? recorder_find_group(recorder, like) : NULL;
	int64_t time_ns = view ? comm_group_arrival_ns(recorder, view, sequence) : 0;

	if (time_ns <= 0 || time_ns > INT64_MAX / 2)
		return 0;
	return MAX(time_ns - waits->roll->ranks[rank].host->clock_offset_ns, 0);
}

static int64_t earliest_arrival_ns(const struct wait_graph *waits, const struct comm_group *view,
				   uint64_t sequence)
{
	const struct group *group = groups_find(&waits->groups, view);
	int64_t earliest_ns = INT64_MAX;

	for (uint32_t i = 0; group && i < group->member_count;
	     i += group->member_count / PEERS_COMPARED_MAX + 1)
		earliest_ns =
			MIN(earliest_ns, arrival_ns(waits, group_rank_at(group, i), view, sequence)
						 ?: INT64_MAX);
	return earliest_ns;
}

/* The mean delay, if the group has spent most of its recent history waiting for @rank; else 0. */
static int64_t lateness_in_group(const struct wait_graph *waits, uint32_t rank,
				 const struct comm_group *view)
{
	int64_t end_ns = arrival_ns(waits, rank, view, view->last_issued), start_ns = end_ns;
	double lost_ns = 0;
	uint32_t late_count = 0;

	for (uint32_t i = 0; i < view->arrival_count; i++) {
		int64_t own_ns = arrival_ns(waits, rank, view, view->last_issued - i);
		int64_t first_ns = earliest_arrival_ns(waits, view, view->last_issued - i);

		if (!own_ns || first_ns == INT64_MAX)
			continue;
		start_ns = MIN(start_ns, first_ns);
		if (own_ns - first_ns >= LATENESS_MIN_NS) {
			lost_ns += own_ns - first_ns;
			late_count++;
		}
	}
	if (late_count < LATE_ARRIVALS_MIN || 2 * lost_ns < end_ns - start_ns)
		return 0;
	return lost_ns / late_count;
}

static int64_t lateness_ns(const struct wait_graph *waits, uint32_t rank)
{
	const struct recorder *recorder = waits->stances[rank].recorder;
	int64_t worst_ns = 0;

	for (uint32_t i = 0; recorder && i < recorder->group_count; i++)
		worst_ns = MAX(worst_ns, lateness_in_group(waits, rank, &recorder->groups[i]));
	return worst_ns;
}

static bool is_busy(const struct stance *stance, unsigned int percent)
{
	return stance->look_count && 100U * stance->busy_count >= percent * stance->look_count;
}

struct stragglers stragglers_charge(const struct wait_graph *waits, struct charge *charges)
{
	uint32_t count = waits->roll->rank_count, busy_count = 0, other_count = 0;
	uint64_t looks = 0, waiting_looks = 0;
	struct stragglers found = { 0 };

	for_each_item(stance, waits->stances, count) {
		if (is_busy(stance, BUSY_PERCENT)) {
			busy_count++;
		} else if (stance->look_count) {
			other_count++;
			looks += stance->look_count;
			waiting_looks += stance->look_count - stance->busy_count;
		}
	}
	found.waiting_percent = looks ? 100 * waiting_looks / looks : 0;
	if (busy_count > other_count || found.waiting_percent < WAITING_PERCENT)
		return found;

	for (uint32_t rank = 0; rank < count; rank++) {
		const struct stance *stance = &waits->stances[rank];

		if (!is_busy(stance, BUSY_PERCENT))
			continue;

		int64_t late_ns = lateness_ns(waits, rank);
		bool is_plain = is_busy(stance, BUSY_ALONE_PERCENT) && stance->has_moved &&
				stance->look_count >= LOOKS_ALONE_MIN &&
				found.waiting_percent >= WAITING_ALONE_PERCENT;

		/* Where nothing counts operations, it shows its own progress only by others'. */
		is_plain |= !stance->recorder && stance->busy_count == stance->look_count &&
			    stance->look_count >= LOOKS_ALONE_MIN && busy_count == 1 &&
			    found.waiting_percent >= WAITING_ALONE_PERCENT;
		if (!late_ns && !is_plain) {
			found.suspect_count++;
			continue;
		}
		charges[rank] =
			(struct charge){ .basis = BASIS_STRAGGLER,
					 .confidence = late_ns ? CONFIDENCE_HIGH : CONFIDENCE_LOW,
					 .is_blamed = true };
		found.count++;
		found.lateness_ns = MAX(found.lateness_ns, late_ns);
	}
	return found;
}
