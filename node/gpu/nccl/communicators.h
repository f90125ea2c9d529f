/* SPDX-License-Identifier: MIT */
/* NCCL's communicators, read from a process's memory. Anything here may block for ever. */
#pragma once

#include "node/gpu/nccl/layout.h"
#include "protocol/gpu.h"

/** The GPUs that communicators use, each as the domain, bus and device of its PCI address. */
struct nccl_gpus {
	uint64_t slots[GPU_DEVICES_MAX];
	uint32_t count;
};

/**
 * Add the communicators to @state, and their GPUs to @gpus.
 *
 * Return: 0, -E2BIG if some communicators were left out, or as target_read().
 */
int nccl_read(struct target *target, const struct nccl_layout *layout, struct arena *arena,
	      struct gpu_state *state, struct nccl_gpus *gpus);
