/* SPDX-License-Identifier: MIT */
/*
 * The rule for a GPU that has failed, and what the driver's errors mean.
 *
 * A fault that the rank's operations cannot date makes it only a suspect, if another rank is held
 * up on its host.
 */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"

struct gpu_fault {
	const struct gpu_device *device; /* NULL if there is no fault */
	const struct xid *xid;		 /* or NULL, if the driver says so itself */
};

/** The failure that has ended the work of the GPU of @rank. */
struct gpu_fault gpu_fault_find(const struct wait_graph *waits, uint32_t rank);

/** "it has fallen off the bus"; or the driver's own words, for a code that is not known. */
const char *xid_meaning(const struct xid *xid);

/** True if it ends all work on its GPU. */
bool xid_ends_device(const struct xid *xid);

/** True if it ends at least the work of the process that it names. */
bool xid_ends_process(const struct xid *xid);
