// SPDX-License-Identifier: MIT
#include "coordinator/analysis/state/gpu_wait.h"

static bool is_behind_own_work(const struct rank_state *state)
{
	return !state->has_moved &&
	       (rank_state_is_in_own_kernel(state) || state->kernel_is_overdue ||
		state->gpu_start == GPU_HAS_NOT_BEGUN);
}

struct gpu_waits gpu_waits_count(const struct rank_table *table, const struct rank_state *states)
{
	struct gpu_waits job = { .rank_count = table->rank_count };

	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct rank_state *state = &states[rank];

		if (state->has_moved || state->activity == ACTIVITY_UNSEEN)
			continue;
		if (is_behind_own_work(state)) {
			job.on_own_gpu++;
		} else if (!rank_state_waits(state)) {
			job.on_host++;
		} else if (state->operation || !state->is_on_gpu ||
			   state->operations->unlisted == UNLISTED_BEGUN) {
			job.on_others++;
			job.in_unlisted += !state->operation && state->is_on_gpu;
		} else {
			job.on_either++;
		}
	}
	return job;
}

enum gpu_wait gpu_wait_of(const struct gpu_waits *job, const struct rank_state *state)
{
	bool may_be_unlisted = state->operations->may_have_unlisted && !state->kernel_is_overdue;

	if (!is_behind_own_work(state))
		return GPU_WAIT_AS_SEEN;
	if (job->on_host && may_be_unlisted && !state->operation)
		return GPU_WAITS_FOR_OTHERS;
	/* The others' exchanges show in their links. A rank that has none may be in one all the
	 * same. */
	if (job->in_unlisted && !state->operation && !state->operations->unlisted)
		return GPU_IN_UNLISTED_WORK;
	if (job->on_others)
		return may_be_unlisted && job->on_host + job->on_own_gpu + job->on_either > 1
			       ? GPU_IN_UNLISTED_WORK
			       : GPU_IN_OWN_WORK;
	/* GPUs do not stop all at once, just as some host stops. They wait for that host. */
	if (state->kernel_is_overdue || (job->on_host && 2 * job->on_own_gpu > job->rank_count))
		return GPU_WAITS_FOR_OTHERS;
	return GPU_WAIT_AS_SEEN;
}
