/* SPDX-License-Identifier: MIT */
/* GPUs by their PCI address, which NCCL, nvidia-smi and the kernel log each spell their way. */
#pragma once

#include "protocol/gpu.h"

#define DEVICE_SLOT_NONE UINT64_MAX

/**
 * The slot at the start of @text, such as "0000:3b:00" or "00000000:3B:00.0": its domain, bus and
 * device as one number, the last two of a byte each. Return: it, or DEVICE_SLOT_NONE.
 */
uint64_t devices_parse_slot(const char *text);

/** The device of @state in @slot, added if it is new; or NULL if there is no room. */
struct gpu_device *devices_add(struct gpu_state *state, struct arena *arena, uint64_t slot);
