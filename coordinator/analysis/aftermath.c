// SPDX-License-Identifier: MIT
#include "coordinator/analysis/aftermath.h"

#include <sys/param.h>

#include "base/clock.h"
#include "coordinator/analysis/group.h"

#define FREE_RANKS_MAX 64 /* each is compared with every rank */

/* An operation that is still unfinished past its timeout shows that none was taken off. */
static bool shows_timed_out_operation(const struct wait_graph *waits)
{
	for (uint32_t rank = 0; rank < waits->roll->rank_count; rank++) {
		const struct operation *operation = waits->stances[rank].operation;

		if (operation && operation->timeout_ms &&
		    waits->roll->ranks[rank].last->time_ns - operation->issued_ns >=
			    operation->timeout_ms * NS_PER_MS)
			return true;
	}
	return false;
}

/* True if every other member has issued the last collective of @view, so that it could finish. */
static bool is_matched(const struct wait_graph *waits, const struct comm_group *view)
{
	if (view->latest && view->latest->kind != OPERATION_COLLECTIVE)
		return false;
	for (uint32_t rank = 0; rank < waits->roll->rank_count; rank++) {
		const struct recorder *recorder = waits->stances[rank].recorder;
		const struct comm_group *other =
			recorder ? recorder_find_group(recorder, view) : NULL;

		if (!recorder || (other && other->last_issued < view->last_finished))
			return false;
	}
	return true;
}

static bool has_truly_finished(const struct wait_graph *waits, const struct recorder *recorder)
{
	for (uint32_t i = 0; recorder && i < recorder->group_count; i++) {
		if (!is_matched(waits, &recorder->groups[i]))
			return false;
	}
	return recorder;
}

bool aftermath_weigh(const struct wait_graph *waits, struct charge *charges)
{
	const struct roll *roll = waits->roll;
	bool keeps_all = shows_timed_out_operation(waits);
	uint32_t free_count = 0;

	for (uint32_t rank = 0; rank < roll->rank_count; rank++) {
		const struct process *process = roll->ranks[rank].process;

		if (!process || !capture_is_after_timeout(roll->capture, process))
			continue;
		if (!keeps_all && !waits->stances[rank].operation &&
		    (++free_count > FREE_RANKS_MAX ||
		     !has_truly_finished(waits, waits->stances[rank].recorder)))
			return false;
		charges[rank].confidence = MIN(charges[rank].confidence, CONFIDENCE_MEDIUM);
	}
	return true;
}
