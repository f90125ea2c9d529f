/* SPDX-License-Identifier: MIT */
/*
 * From a trace to a stack: frames with names, and Python's placed among the native ones.
 *
 * From 3.10 the interpreter keeps something on the C stack for each call of its evaluator. That
 * address, the anchor, places the Python frames just inside that call.
 */
#pragma once

#include "node/python/calls.h"
#include "node/stacks/trace.h"

/** A trace that waits for its native names, which are found for all threads in one pass. */
struct stack_draft {
	struct frame *kernel;
	struct native_frame *native;
	struct python_call *calls;
	uint32_t kernel_count;
	uint32_t native_count;
	uint32_t call_count;
	uint64_t native_end;
	const char *incomplete;
};

/** Keep @trace in @arena. @python may be NULL if it has no Python frames. Return: 0 or -ENOMEM. */
int draft_from_trace(const struct trace *trace, struct code_regions *regions,
		     struct python_reader *python, struct arena *arena, struct stack_draft *ret);

/**
 * Fill @ret, whose frames have room for STACK_FRAMES_MAX and then point into all the arguments.
 *
 * The `frame` of @activity's variables changes from an index of a call to one of a frame.
 */
void draft_compose(const struct stack_draft *draft, struct code_regions *regions,
		   struct activity *activity, struct stack *ret);
