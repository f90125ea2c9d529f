/* SPDX-License-Identifier: MIT */
/*
 * The contents of one Flight Recorder, as a process's memory or a dump file gives them.
 *
 * An operation that autograd's own thread issued from C++ has no stack. A dump of `nccl2` has
 * neither starts nor batches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FLIGHT_GROUPS_MAX 1024 /* in one log; the summary keeps RECORDER_GROUPS_MAX */
#define FLIGHT_LOGS_MAX 8
#define FLIGHT_TENSORS_MAX 8 /* shown on each side of an operation; the rest are counted */
#define FLIGHT_DIMENSIONS_MAX 16
#define FLIGHT_NAME_MAX 256
#define FLIGHT_FRAMES_MAX 256 /* of one call; the innermost are kept */
#define FLIGHT_TOO_DEEP "too deep"

struct flight_entry {
	const char *group;
	const char *group_description;
	uint64_t id;
	uint64_t group_id; /* local to the process */
	uint64_t collective_sequence;
	uint64_t transfer_sequence;
	uint64_t operation_id; /* counts both kinds, in its group */
	int64_t issued_ns;     /* not negative */
	int64_t finished_ns;   /* when PyTorch noticed that; 0 if it is not known */
	uint32_t timeout_ms;
	uint16_t launch; /* equal for the entries of a group that one kernel runs; 0 if unknown */
	uint8_t state;	 /* enum operation_state; a retired entry has finished */
	bool is_transfer;
	bool closes_batch; /* see flight_closes_batch() */
};

/** A row of pg_config. */
struct flight_group {
	const char *name;
	const char *description;
	uint32_t *ranks; /* each below RANKS_MAX */
	uint32_t rank_count;
};

/** A row of pg_status. A count is negative before the first operation. */
struct flight_status {
	uint64_t group_id;
	int64_t enqueued;
	int64_t completed;
	int64_t started; /* only with TORCH_NCCL_ENABLE_TIMING=1 */
};

struct flight_tensor {
	const char *type;
	int64_t sizes[FLIGHT_DIMENSIONS_MAX];
	uint32_t dimension_count;
};

struct flight_tensors {
	struct flight_tensor first[FLIGHT_TENSORS_MAX];
	uint32_t count; /* of all of them */
};

/** The part of an entry that is costly to read, and that only a few entries need. */
struct flight_details {
	const char *name; /* as recorded: "nccl:send 0->3" */
	struct flight_tensors input;
	struct flight_tensors output;
	uint32_t tid;
};

/** Where an entry was issued. */
struct flight_origin {
	const struct stack *stack; /* NULL if it has no frames */
	uint64_t hash;		   /* from flight_origin_hash(); 0 if the entry could not be read */
};

/** One recorder. A process has one for each backend. */
struct flight_log {
	const char *backend;		    /* used if no entry names one */
	const struct flight_entry *entries; /* oldest first */
	const struct flight_group *groups;
	const struct flight_status *statuses;
	uint32_t entry_count;
	uint32_t group_count;
	uint32_t status_count;
	bool pending_only;
	uint64_t issued; /* since the process started, or reset the recorder */

	/* Fill @ret, which is zeroed. Its text must last until the next call. */
	void (*describe)(void *context, uint32_t entry_index, struct flight_details *ret);
	/* The stack must last until the next call. */
	struct flight_origin (*find_origin)(void *context, uint32_t entry_index);
	void *context;
};
