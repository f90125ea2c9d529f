/* SPDX-License-Identifier: MIT */
/*
 * What a GPU has begun, by the steps that it has taken on its links through the network, or by
 * NCCL's progress counters. Neither lists operations, so this only adds to another source.
 *
 * Steps show that a GPU has not begun only for a ring's all-reduce, all-gather or reduce-scatter,
 * or for a single transfer.
 */
#pragma once

#include "coordinator/analysis/operations/nccl_links.h"
#include "coordinator/analysis/operations/process_groups.h"

/** Where a GPU is in the collectives of one communicator. */
struct step_position {
	const struct link_end *end; /* that tells; NULL if none has a collective unfinished */
	enum gpu_start start;	    /* of the oldest of those */
};

struct step_position nccl_steps_position(const struct communicator *own);

/** Whether @own has a send or a receive in which its GPU may be waiting for the peer. */
bool nccl_steps_may_wait_in_transfer(const struct communicator *own);

/** Note in @ret whether data moved during the capture. */
void nccl_steps_read_marks(const struct rank_table *table, uint32_t rank,
			   struct rank_operations *ret);

/** If it is not known, say whether the GPU has begun what @ret awaits or no source lists. */
void nccl_steps_read_start(const struct rank_table *table, const struct nccl_links *links,
			   const struct process_groups *groups, uint32_t rank,
			   struct rank_operations *ret);
