// SPDX-License-Identifier: MIT
#include "node/gpu/devices.h"

#include <ctype.h>
#include <inttypes.h>

uint64_t devices_parse_slot(const char *text)
{
	uint64_t slot = 0;

	for (int part = 0; part < 3; part++) {
		char *end;
		uint64_t number = strtoull(text, &end, 16);

		if (!isxdigit((unsigned char)*text) || number > (part ? UINT8_MAX : UINT32_MAX) ||
		    (part < 2 && *end != ':'))
			return DEVICE_SLOT_NONE;
		slot = slot << 8 | number;
		text = end + 1;
	}
	return slot;
}

struct gpu_device *devices_add(struct gpu_state *state, struct arena *arena, uint64_t slot)
{
	for_each_item(device, state->devices, state->device_count)
		if (devices_parse_slot(device->address) == slot)
			return device;
	if (state->device_count == GPU_DEVICES_MAX)
		return NULL;

	struct gpu_device *device = arena_append(arena, state->devices, state->device_count);

	if (device)
		device->address = arena_printf(arena, "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64,
					       slot >> 16, slot >> 8 & UINT8_MAX, slot & UINT8_MAX);
	return device;
}
