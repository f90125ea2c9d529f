/* SPDX-License-Identifier: MIT */
/*
 * The process and the GPU that each rank of this host had when it was last seen. A watch looks
 * again and again, so its agent can still tell whose GPU it was when a rank has died.
 */
#pragma once

#include "protocol/selection.h"

#define PAST_RANKS_MAX 512 /* the first seen are forgotten */

struct past_rank {
	uint64_t job_name; /* a hash, as is the next */
	uint64_t job_id;
	uint64_t start_ticks;
	uint64_t slot; /* see devices.h; DEVICE_SLOT_NONE unless it was seen with just one GPU */
	uint32_t uid;
	uint32_t rank;
	uint32_t pid;
};

/** Start with zeros. */
struct past_ranks {
	struct past_rank items[PAST_RANKS_MAX]; /* the first seen first */
	size_t count;
};

/** Note the ranks of @selection. Those of an earlier start of its job are replaced. */
void past_ranks_note(struct past_ranks *past, const struct selection *selection);

/** Note the GPUs that a process has. */
void past_ranks_note_gpus(struct past_ranks *past, uint32_t pid, uint64_t start_ticks,
			  const struct gpu_state *state);

/** True if @rank was of the job with the name or ID @job, and @uid (or ANY_USER) may know. */
bool past_rank_is_of(const struct past_rank *rank, const char *job, uint32_t uid);
