/* SPDX-License-Identifier: MIT */
/*
 * From NCCL's profiler events to the records of each communicator.
 *
 * A handle is a number that says where the record is, never a pointer. So an event costs no memory,
 * and a handle that is stale or comes from another process can do no harm.
 */
#pragma once

#include "node/inject/library/library.h"
#include "node/inject/library/profiler_abi.h"

#define OPERATIONS_MASK \
	(PROFILE_COLLECTIVE | PROFILE_TRANSFER | PROFILE_CHANNEL | PROFILE_PROXY | PROFILE_STEP)

#define HANDLE_TAG 0xd1aU /* no address in user space begins so */

enum handle_kind {
	HANDLE_FOREIGN, /* NULL, or the next plugin's */
	HANDLE_CONTEXT,
	HANDLE_OPERATION,
	HANDLE_CHANNEL,
	HANDLE_PROXY,
	HANDLE_STEP,
	HANDLE_PAIR, /* see next.c */
};

union handle {
	void *pointer;
	struct {
		uint64_t number : 40;
		uint64_t slot : 8; /* of the communicator */
		uint64_t kind : 4; /* enum handle_kind */
		uint64_t tag : 12;
	};
};

static inline union handle handle_make(enum handle_kind kind, unsigned int slot, uint64_t number)
{
	return (union handle){ .number = number, .slot = slot, .kind = kind, .tag = HANDLE_TAG };
}

static inline enum handle_kind handle_kind(union handle handle)
{
	return handle.tag == HANDLE_TAG ? handle.kind : HANDLE_FOREIGN;
}

/** Return: the context of a new communicator, or NULL if there is no room for it. */
union handle operations_open(const struct profiler_setup *setup);
void operations_close(union handle context);

/** Return: a handle, or NULL for an event that is of no further interest. */
union handle operations_start(union handle context, union handle parent, uint64_t type,
			      const struct profiler_event *event);
void operations_note(union handle handle, int state);
void operations_stop(union handle handle);

/** True if @event, of @type, is one that NCCL carries out for another process. */
bool operations_is_proxied(uint64_t type, const struct profiler_event *event);

/** True if the GPU is inside an operation of any communicator. */
bool operations_are_running(void);
