/* SPDX-License-Identifier: MIT */
/*
 * Reading a running thread without the BPF unwinder and without stopping it.
 *
 * A perf sample has the registers and the top of the stack. The Python frames and the rest of the
 * stack have to be read at another moment. Hardware watchpoints show that the thread has not
 * changed them in between; comparing two readings would miss a thread that left and came back.
 * Where it has changed its Python frames, page_copies.h can still get them, given the privileges.
 *
 * A deep stack is copied before a second sample, and the two are joined at a call whose return
 * address was not written in between. A watchpoint that is hit costs the thread one debug
 * exception, and no signal.
 */
#pragma once

#include "node/stacks/perf.h"

#define PYTHON_WATCHPOINTS 3

/** Start with RUNNING_READ_INIT. */
struct running_read {
	struct perf_shot shot;
	uint64_t python_hash; /* of the frames before the sample */
	int python_fds[PYTHON_WATCHPOINTS];
	uint32_t python_fd_count;
};

#define RUNNING_READ_INIT ((struct running_read){ .shot = PERF_SHOT_INIT })

/** Ask for the sample. @room is overwritten. Return: 0, or why perf refuses. */
int running_read_init(struct running_read *read, const struct trace_order *order,
		      struct trace *room);
void running_read_deinit(struct running_read *read);

/** Wait a moment for the sample. Return: false if it has not come, and then @ret is unchanged. */
bool running_read_take(struct running_read *read, const struct trace_order *order,
		       struct trace *ret);

/** True once the sample has been waited for as long as @order allows. */
bool running_read_is_late(const struct running_read *read, const struct trace_order *order);
