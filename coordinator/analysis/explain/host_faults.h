/* SPDX-License-Identifier: MIT */
/*
 * Faults of GPUs that have outlived their ranks. A rank that has exited, or cannot be read, has no
 * sample with its GPU, but the kernel log of its host still has the error. That changes the cause
 * of the rank's finding, and never who is blamed.
 *
 * An Xid is tied to a rank if it names a PID that the agent has seen for it, or the agent has seen
 * the rank on that GPU. Otherwise the rank must be the host's only missing one, and the GPU the
 * only failed one that no living rank uses; the confidence is then medium at most. The Xid must be
 * from within FAULT_LEAD_NS of the job's last operations, though one that names the PID may be
 * later.
 */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"
#include "coordinator/analysis/verdict.h"

struct host_fault {
	const struct host *host;
	const struct gpu_device *device;
	const struct xid *xid; /* NULL if there is no fault */
	bool is_inferred;      /* only because no living rank has that GPU */
};

struct host_faults {
	const struct wait_graph *waits;
	struct host_fault *of_rank; /* NULL if no host has logged an error */
	int64_t earliest_ns;	    /* the span in which a fault can have stopped the job, */
	int64_t latest_ns;	    /* on the hub's clock */
};

/** Tie faults to ranks, in the table's arena. */
struct host_faults host_faults_find(const struct wait_graph *waits);

/** The fault of @rank, which was not seen alive; or NULL. */
const struct host_fault *host_faults_of(const struct host_faults *faults, uint32_t rank);

/** "its GPU 0000:3b:00 has failed: Xid 79, 45 s ago: it has fallen off the bus" */
const char *host_faults_describe(const struct host_faults *faults, uint32_t rank,
				 struct arena *arena);

/** Add to @finding, if its ranks were not seen alive, the faults that may be theirs. */
void host_faults_mention(const struct host_faults *faults, struct finding *finding,
			 struct arena *arena);

/** Do the same for the headline of a verdict that has no finding, since no rank was seen. */
void host_faults_mention_for_job(const struct wait_graph *waits, struct verdict *verdict);
