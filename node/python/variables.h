/* SPDX-License-Identifier: MIT */
/* The numbers in a thread's variables: the step that it is at, the peer that it waits for. */
#pragma once

#include "node/python/calls.h"

/**
 * Fill @activity's variables, in @arena, from the innermost of @count @calls: the locals of
 * communication calls and of the user's own code, then the globals which that code names.
 *
 * Each variable's `frame` is an index into @calls.
 */
void python_read_variables(struct python_reader *reader, const struct python_call *calls,
			   uint32_t count, struct arena *arena, struct activity *activity);
