/* SPDX-License-Identifier: MIT */
/* Python's Thread.join(), which the kernel sees only as a wait on a lock that has no owner. */
#pragma once

#include "node/python/calls.h"

/**
 * If @thread sleeps in Thread.join() by its @count @calls, and nothing else is known to hold it up,
 * make its wait WAIT_THREAD and name the thread being joined.
 */
void python_mark_join(struct python_reader *reader, const struct python_call *calls, uint32_t count,
		      struct thread *thread);
