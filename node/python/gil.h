/* SPDX-License-Identifier: MIT */
/* Which thread holds the GIL, and which wait for it. @python is what is known of @thread. */
#pragma once

#include "node/python/interpreter.h"
#include "protocol/stack.h"

/** Set `holds_gil`, and WAIT_GIL if the first argument of its system call lies within the GIL. */
void python_mark_gil(const struct python_reader *reader, const struct python_thread *python,
		     uint64_t first_argument, struct thread *thread);

/** Set WAIT_GIL if @stack is that of a waiter, which wakes every 5 ms and may be caught awake. */
void python_mark_gil_taker(const struct python_reader *reader, const struct python_thread *python,
			   const struct stack *stack, struct thread *thread);
