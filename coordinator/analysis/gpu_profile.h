/* SPDX-License-Identifier: MIT */
/* The GPU calls and kernels of a capture, summed over its samples and compared between ranks. */
#pragma once

#include "coordinator/analysis/verdict.h"

struct timing {
	uint64_t count;
	uint64_t total_ns;
	uint64_t longest_ns;
};

/** The part of a row that has the same details and stack. */
struct profile_site {
	const char *details;
	const struct stack *stack; /* or NULL */
	struct timing timing;
};

/** One function or kernel. */
struct profile_row {
	const char *name; /* demangled */
	struct timing timing;
	uint64_t median_ns; /* these two are from a histogram, and right to within a sixteenth */
	uint64_t p99_ns;
	struct profile_site *sites; /* by time, then by count */
	uint32_t site_count;
	uint8_t event; /* enum gpu_event */
	bool is_timed;

	uint64_t *buckets; /* private */
};

/** One probed process. */
struct profile_rank {
	const struct process *process;
	const struct gpu_trace *latest;
	uint64_t traced_ns;
	uint64_t compute_ns;	   /* in kernels other than NCCL's */
	uint64_t communication_ns; /* in NCCL's, most of which is waiting */
	uint64_t waiting_ns;	   /* of its host, for the GPU */
	uint64_t exchange_count;   /* calls of NCCL */
	bool has_untimed_waits;	   /* so that @waiting_ns is not known */
	bool is_straggler;
};

struct gpu_profile {
	struct arena arena;
	struct profile_row *rows; /* by time, then by count */
	struct profile_rank *ranks;
	uint32_t row_count;
	uint32_t rank_count;
	uint32_t events; /* that some process has probes for */
	uint64_t traced_ns;
	uint64_t dropped_events;
	uint64_t dropped_stacks;
	uint64_t dropped_spans;
	const char *straggler; /* what sets the stragglers apart, or "" if there is none */

	/* If the job made its last call during the capture, and stalled or hung: the verdict on the
	 * rest. */
	struct verdict *hang;
};

/** @capture must outlive @ret. Return: 0 or -ENOMEM. */
int profile_create(const struct capture *capture, struct gpu_profile **ret);
void profile_destroy(struct gpu_profile *profile);
DEFINE_CLEANUP(struct gpu_profile, profile_destroy)

/** @part_ns as a share of the time that @rank was traced, in percent. */
static inline double profile_percent(const struct profile_rank *rank, uint64_t part_ns)
{
	return rank->traced_ns ? 100.0 * (double)part_ns / (double)rank->traced_ns : 0;
}
