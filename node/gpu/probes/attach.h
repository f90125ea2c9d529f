/* SPDX-License-Identifier: MIT */
/* Finding the places to probe in one process, and attaching the programs to them. */
#pragma once

#include "node/gpu/probes/programs.h"
#include "node/gpu/probes/uprobes.h"
#include "node/symbols/module.h"

/** Fill in the first five, and leave the rest zero. */
struct attachment {
	struct programs *programs;
	struct module_cache *modules;
	struct target *target;
	uint16_t index; /* among the programs' processes */
	bool skips_returns;

	uint32_t events;      /* those that have probes */
	struct error failure; /* the latest */

	struct uprobes uprobes; /* uprobes_deinit() takes them off */

	/* private */
	unsigned int libraries_tried;
};

/**
 * Probe @events in each library that has not been tried yet, among the mappings as last listed.
 * May block for ever.
 *
 * Return: true if no library is left that the process may yet load.
 */
bool attach_extend(struct attachment *attachment, uint32_t events);
