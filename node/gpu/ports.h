/* SPDX-License-Identifier: MIT */
/* The ports of the InfiniBand, RoCE and EFA adapters that a process has open, from sysfs. */
#pragma once

#include "node/process/mappings.h"
#include "protocol/gpu.h"

#define PORT_NAME_BYTES_MAX 80

/** What is kept of a port from one reading to the next, and so from one capture to the next. */
struct port_history {
	char name[PORT_NAME_BYTES_MAX];
	uint64_t errors;
	int64_t read_ns; /* on the wall clock, as are the next two */
	int64_t rose_after_ns;
	int64_t rose_by_ns;
};

/** A counter costs a command to the firmware, so the ranks of a host share one reading. */
struct ports {
	struct arena arena;
	struct adapter *adapters;
	uint32_t adapter_count;
	int64_t read_ns;
	struct port_history histories[GPU_PORTS_MAX];
	uint32_t history_count;
};

/** Start with zeros. */
void ports_deinit(struct ports *ports);

/** Note that @port has just been read, at @now_ns, and tell it when its errors last rose. */
void ports_note_reading(struct ports *ports, struct network_port *port, int64_t now_ns);

/** Add to @state the ports of each adapter in @mappings. A failed adapter may block this. */
void ports_add(struct ports *ports, const struct mappings *mappings, struct arena *arena,
	       struct gpu_state *state);
