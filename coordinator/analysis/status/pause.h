/* SPDX-License-Identifier: MIT */
/*
 * For how long the job has not moved.
 *
 * The age comes from the Flight Recorder, but is never more than the longest that a waiting rank
 * has slept. With no recorder, or a clock that was set back, it comes from when each thread last
 * ran. Ranks that spin or poll show no such time, so for them it is never more than the
 * time since their agent found the clock set forward.
 */
#pragma once

#include "coordinator/analysis/state/rank_state.h"

struct pause {
	int64_t window_ns;	/* the longest that one rank was watched */
	int64_t pause_ns;	/* for how long its ranks have waited, at least */
	int64_t silence_ns;	/* since an operation last got on; only with @has_clock */
	int64_t watched_ns;	/* the window, and what a watch knew before it */
	int64_t longest_gap_ns; /* 0 with no history */
	uint32_t waiter_count;
	uint32_t steady_waiter_count;
	bool has_clock;
	bool has_recorded_wait;
	bool has_gpu_wait;
	bool has_proven_wait;
	bool has_background_progress;
};

/** With @only_still, ranks that moved are left out. */
struct pause pause_measure(const struct rank_table *table, const struct rank_state *states,
			   bool only_still);

/** True if the pause is long enough to be a stall. */
bool pause_is_stall(const struct pause *pause);
