/* SPDX-License-Identifier: MIT */
/*
 * Operations from NCCL's own counters.
 *
 * They count the collectives that the host has launched: no transfers, times or completions. But a
 * collective cannot have finished while a member has yet to launch it, so ranks that are ahead wait
 * for those behind.
 *
 * They hold no times, so a pause has to last the whole window, and only a watch knows its age. A
 * rank that is behind and waits for its GPU is blamed only if all others are known to wait in a
 * collective.
 */
#pragma once

#include "coordinator/analysis/operations/rank_operations.h"

/** Add the marks of @rank, and whether it has graphs. */
void nccl_counters_read_marks(const struct rank_table *table, uint32_t rank,
			      struct rank_operations *ret);

/** If some ranks are ahead of others, add the communicators of all @ranks and what they await. */
void nccl_counters_read_groups(const struct rank_table *table, const struct thread_chain *chains,
			       struct arena *lasting, struct rank_operations *ranks);

/** The latest state of @rank that has communicators, or NULL. */
const struct gpu_state *nccl_counters_latest(const struct rank_table *table, uint32_t rank);

/** The same for its earliest. */
const struct gpu_state *nccl_counters_earliest(const struct rank_table *table, uint32_t rank);
