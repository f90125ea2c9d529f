/* SPDX-License-Identifier: MIT */
/* The unwinder of bpf/steps.h, built for the host. It finds the rules as it goes. */
#pragma once

#include "node/stacks/trace.h"

/** A copy of the top of a stack, made at the instant that the registers are from. */
struct stack_copy {
	const void *bytes;
	uint64_t start;
	size_t size;
	bool is_only_source; /* the thread has run since, so its memory has nothing to add */
};

/**
 * Fill @trace's native frames, starting from @registers.
 *
 * Return: true if it read beyond @copy. The frames are then right only if the thread has not run.
 */
bool host_walk_native(struct code_regions *regions, const struct native_cursor *registers,
		      const struct stack_copy *copy, struct trace *trace);

/** Add Python frames to @trace from where @cursor stands, reading the process's memory. */
void host_walk_python(struct code_regions *regions, const struct python_cursor *cursor,
		      struct trace *trace);

/** All the Python frames, from @pages. Return: false if it had to read the process too. */
bool host_walk_copied_python(struct code_regions *regions, const struct python_cursor *cursor,
			     struct page_copies *pages, struct trace *trace);

/** For a running thread: all its Python frames, read again until two readings agree. */
void host_walk_moving_python(struct code_regions *regions, const struct python_cursor *cursor,
			     struct trace *trace);
