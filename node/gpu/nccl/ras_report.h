/* SPDX-License-Identifier: MIT */
/* The JSON report of RAS, the status service that is built into NCCL. */
#pragma once

#include "protocol/gpu.h"

/** One rank's part in one communicator. */
struct ras_entry {
	struct communicator communicator;
	const char *host;
	uint32_t pid;	 /* in the process's own PID namespace */
	uint32_t device; /* as NVML numbers them */
};

struct ras_report {
	struct ras_entry *entries;
	uint32_t entry_count;
};

/**
 * Parse @text, which it changes: all that RAS sent, with its replies to earlier commands.
 *
 * Only the ranks whose host passes @is_here are kept. Return: 0, -EBADMSG or -ENOMEM.
 */
int ras_report_parse(char *text, bool (*is_here)(const char *host), struct arena *arena,
		     struct ras_report *ret);
