/* SPDX-License-Identifier: MIT */
/* The objects that a thread's calls have in their variables: a trainer, an engine, a future. */
#pragma once

#include "node/python/calls.h"

#define HELD_CALLS_MAX 128    /* the innermost */
#define HELD_OBJECTS_MAX 2048 /* in all of them; the rest are not searched */

struct held_object {
	uint64_t address;
	uint32_t call; /* an index into the calls */
	bool is_users; /* that call is of the job's own code */
};

/** In the reader's arena, innermost first. */
struct held_objects {
	struct held_object *items;
	uint32_t count;
};

/**
 * The local variables of the user's own calls, which for a module are its globals, and the first
 * argument of every other call, which for a method is `self`.
 */
struct held_objects python_list_held(struct python_reader *reader, const struct python_call *calls,
				     uint32_t count);
