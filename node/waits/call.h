/* SPDX-License-Identifier: MIT */
/* The system call that a thread is blocked in, and what kind of call that is. */
#pragma once

#include "node/process/target.h"

#define CALL_NONE (-1) /* blocked outside any call: in a page fault, or stopped */

enum call_class {
	CALL_OTHER,
	CALL_SLEEP,
	CALL_FUTEX,
	CALL_DESCRIPTOR, /* on the descriptor in argument 0 */
	CALL_PATH,	 /* on the path in argument 0 */
	CALL_PATH_AT,	 /* on the path in argument 1, relative to the folder in argument 0 */
	CALL_POLL,
	CALL_SELECT,
	CALL_EVENTS, /* on a set that the kernel keeps */
	CALL_FLOCK,
	CALL_FCNTL,
	CALL_WAIT4,
	CALL_WAITID,
	CALL_VFORK,
	CALL_SEMAPHORE,
};

struct call {
	long number;
	uint64_t arguments[6];
	enum call_class class;
	const char *verb; /* "reading", or "" */
	bool timed;
};

/**
 * Read the call of thread @tid. Never blocks, but needs the right to trace the process.
 *
 * Return: 0, -EAGAIN if the thread is running, -EPERM, or another negative errno.
 */
int call_read(const struct target *target, uint32_t tid, struct call *ret);

/** True if the thread is still in @call, so that the memory its arguments point to is theirs. */
bool call_continues(const struct target *target, uint32_t tid, const struct call *call);
