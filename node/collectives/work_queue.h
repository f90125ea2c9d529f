/* SPDX-License-Identifier: MIT */
/*
 * The work that PyTorch's `nccl2` backend has queued for the GPU, as it lies in memory.
 *
 * The backend records an event before each launch. Its watchdog tests the oldest event of each
 * stream once a second, so the queue knows what the Flight Recorder does not: whether the GPU has
 * begun. Every group is listed in one static object, the allocator's hook.
 */
#pragma once

#include "base/arena.h"
#include "node/collectives/stl.h"
#include "protocol/flight_log.h"

#define WORK_STREAMS_MAX 64 /* of one group; with more, what its GPU has begun is not known */
#define WORKS_MAX 16	    /* of one stream; the oldest are read, and the rest are not known */

/** One launch: a collective, a transfer, or a batch of transfers. */
struct work {
	uint64_t collective_count; /* of its group, up to and including it */
	int64_t issued_ns;	   /* on the wall clock */
	uint8_t state;		   /* enum operation_state */
};

/** One process group. */
struct work_queue {
	char group[FLIGHT_NAME_MAX];
	uint64_t collective_count;
	struct work *works; /* unfinished, oldest first, with none left out before the last */
	uint32_t work_count;
};

/** True if @object, at least 160 bytes, is the hook of a process that has a group. May block. */
bool work_queues_is_hook(struct target *target, struct stl_object *object);

/**
 * List, in @arena, the groups of the hook at @address that have unfinished work.
 *
 * Return: 0; -EBADMSG if they have no known layout or changed under the read; -ENOMEM; or as
 * target_read().
 */
int work_queues_read(struct target *target, uint64_t address, struct arena *arena,
		     struct work_queue **ret, uint32_t *ret_count);
