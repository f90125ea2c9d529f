/* SPDX-License-Identifier: MIT */
/* The ports of the InfiniBand and RoCE adapters that a process has open, from sysfs. */
#pragma once

#include "node/process/mappings.h"
#include "protocol/gpu.h"

/** A counter costs a command to the firmware, so the ranks of a host share one reading. */
struct ports {
	struct arena arena;
	struct adapter *adapters;
	uint32_t adapter_count;
	int64_t read_ns;
};

/** Start with zeros. */
void ports_deinit(struct ports *ports);

/** Add to @state the ports of each adapter in @mappings. A failed adapter may block this. */
void ports_add(struct ports *ports, const struct mappings *mappings, struct arena *arena,
	       struct gpu_state *state);
