/* SPDX-License-Identifier: MIT */
/* NCCL's communicators, read from a process's memory. Anything here may block for ever. */
#pragma once

#include "node/gpu/nccl/layout.h"
#include "protocol/gpu.h"

#define NCCL_IN_PROGRESS 7

/** @result, an ncclResult_t, if it is an error; or 0. */
static inline uint32_t nccl_error_of(uint64_t result)
{
	return result == NCCL_IN_PROGRESS ? 0 : result;
}

/**
 * Add the communicators to @state, and a device with only its address for each GPU they use.
 *
 * Return: 0, -E2BIG if some were left out, or as target_read().
 */
int nccl_read(struct target *target, const struct nccl_layout *layout, struct arena *arena,
	      struct gpu_state *state);
