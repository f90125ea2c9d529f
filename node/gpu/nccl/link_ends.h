/* SPDX-License-Identifier: MIT */
/*
 * How far NCCL's proxy thread has got on each connection through the network.
 *
 * That thread has a list with the oldest unfinished work of each connection. It is read with no
 * lock, so a reading can be torn while data flows. Only readings that stay the same prove anything.
 */
#pragma once

#include "node/gpu/nccl/layout.h"
#include "protocol/gpu.h"

#define LINK_STRUCTS_MAX 16384 /* read for the ends of one process; further ends are left out */
#define LINK_SCAN_BYTES_MAX (4 << 20) /* further ends are left out */

/** One reading of one process. The counts start at zero, and hold it to its limits. */
struct link_reader {
	struct target *target;
	const struct nccl_layout *layout;
	struct arena *arena;
	uint32_t end_count;
	uint32_t struct_count;
	size_t scanned_bytes;
};

/**
 * Give @own, the communicator at @address, its ends and the error of its proxy thread. @shared is
 * the address of its ncclSharedResources. May block for ever.
 */
void link_ends_read(struct link_reader *reader, uint64_t address, uint64_t shared,
		    struct communicator *own);
