/* SPDX-License-Identifier: MIT */
/*
 * Whether a rank that waits for its GPU waits for other ranks, or for its own kernels.
 *
 * A GPU operation can be held back only by work that was issued before it. So if a rank's oldest
 * one has not begun, the rank is behind work that no source lists. That is usually a kernel of its
 * own. It can also be a graph's replay, or a kernel that waits for a peer by itself, as those of
 * symmetric memory do.
 *
 * So with NCCL in graphs, such a rank is blamed only if it is the only one. If no GPU has begun the
 * operation, nobody is: a first long kernel looks the same.
 */
#pragma once

#include "coordinator/analysis/state/rank_state.h"

/** The ranks that did not move, by what holds them. */
struct gpu_waits {
	uint32_t rank_count;
	uint32_t on_own_gpu;
	uint32_t on_host;
	uint32_t on_others;
	uint32_t in_unlisted; /* of those, the ones in an exchange that no source lists */
	uint32_t on_either;   /* their GPUs may be in an operation or not */
};

enum gpu_wait {
	GPU_WAIT_AS_SEEN,
	GPU_IN_OWN_WORK,
	GPU_IN_UNLISTED_WORK, /* which may be its own, or an exchange */
	GPU_WAITS_FOR_OTHERS,
};

struct gpu_waits gpu_waits_count(const struct rank_table *table, const struct rank_state *states);

enum gpu_wait gpu_wait_of(const struct gpu_waits *job, const struct rank_state *state);
