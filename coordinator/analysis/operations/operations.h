/* SPDX-License-Identifier: MIT */
/* Stage 3: which operations each rank has issued, begun and finished, by the best source. */
#pragma once

#include "coordinator/analysis/operations/nccl_links.h"
#include "coordinator/analysis/operations/process_groups.h"

struct operations {
	const struct rank_table *table;
	const struct thread_chain *chains; /* by rank */
	struct rank_operations *ranks;
	struct process_groups groups;
	struct nccl_members members;
	struct nccl_links links;
};

/**
 * Names that a verdict may quote go in @lasting.
 *
 * Return: 0 or -ENOMEM.
 */
int operations_init(struct operations *operations, const struct rank_table *table,
		    const struct thread_chain *chains, struct arena *lasting);
