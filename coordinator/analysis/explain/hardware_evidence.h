/* SPDX-License-Identifier: MIT */
/*
 * What GPUs, their driver and network ports add to a verdict.
 *
 * A next step names hardware only with evidence against it, or where every member is known to have
 * begun the same operation.
 *
 * The next step names the first of these: a port that is down, a driver that does not answer, a
 * port with errors, an Xid or memory error, an error in NCCL, or a GPU that idles while most are
 * busy. Only the ports of living ranks are known.
 */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"
#include "coordinator/analysis/verdict.h"

#define HARDWARE_LINES_MAX 4

/** When the job stopped, on the hub's wall clock. */
struct stop_span {
	int64_t earliest_ns;
	int64_t latest_ns;
};

/** By the last operations of the ranks that wait; or else some time before the capture. */
struct stop_span hardware_find_stop(const struct wait_graph *waits);

/** @time_ns of @host on the hub's clock. It is safe to subtract, however wild @time_ns is. */
int64_t hardware_hub_time_ns(const struct host *host, int64_t time_ns);

/** What has happened to the GPU of @rank, which has failed. */
const char *hardware_describe_fault(const struct wait_graph *waits, uint32_t rank,
				    struct arena *arena);

/** Add to @finding what stands out in the hardware of its ranks, and point its next step at it. */
void hardware_explain(const struct wait_graph *waits, struct finding *finding, struct arena *arena);

/** True if an answer that the driver still owes may change a finding of @verdict. */
bool hardware_may_yet_tell(const struct rank_table *table, const struct verdict *verdict);
