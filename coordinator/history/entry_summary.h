/* SPDX-License-Identifier: MIT */
/* What the history notes about a capture, so that a list needs to open none. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "protocol/history.h"

#define RANK_LOCATIONS_MAX 16 /* a cycle through a whole job says nothing about any one host */

/** The host and GPU of some ranks. It points into the capture. */
struct rank_locations {
	struct rank_location {
		const char *host;
		const char *gpu; /* "" unless the rank has exactly one */
		uint32_t rank;
		const struct process *process; /* NULL if it was not seen */
	} items[RANK_LOCATIONS_MAX];
	uint32_t count;
};

/** Find @ranks in @capture. It finds none if there are too many, or they are the whole job. */
void entry_summary_locate(const struct capture *capture, const struct rankset *ranks,
			  struct rank_locations *ret);

/** Fill in what @entry says about a capture and its verdict. It points into both. */
void entry_summary_fill(const struct capture *capture, struct verdict *verdict,
			struct history_entry *entry);
