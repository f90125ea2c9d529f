/* SPDX-License-Identifier: MIT */
/* What analysis needs to know about a stack, worked out once however many threads share it. */
#pragma once

#include "base/index.h"
#include "protocol/dictionary.h"
#include "protocol/libraries/libraries.h"

#define STACK_INFO_USER_FRAMES_MAX 4

struct stack_info {
	const struct stack *stack;	/* NULL if none was read */
	const struct stack *loop_stack; /* if @stack is a coroutine's, that of its thread */
	struct library_call call;	/* the outermost one below the user's innermost frame */
	uint32_t call_frame;
	unsigned int marks;	/* enum frame_mark */
	unsigned int all_marks; /* of every frame, also those around the user's */
	uint64_t site; /* the same for stacks that differ only inside the call or a library */

	const struct frame *user[STACK_INFO_USER_FRAMES_MAX]; /* innermost first */
	uint32_t user_count;
	const struct frame *place;   /* the innermost frame of the user's, or the next best thing */
	const struct frame *library; /* what the user's code called, if that says anything */
	const struct frame *entry; /* the library's Python function that @user[0] called, or NULL */
	const struct frame *kernel; /* where in the kernel it sleeps, or NULL */
	bool has_python;
};

struct stack_infos {
	const struct dictionary *dictionary;
	struct arena *arena;
	struct index index;
	struct index awaiting;		 /* by a hash of both stacks */
	const struct stack_info *latest; /* most threads in a row have the same stack */
};

enum model_pass {
	PASS_NONE,
	PASS_FORWARD,
	PASS_BACKWARD,
};

extern const struct stack_info stack_info_none;

/** A forward pass that is run again for the backward one is part of that. */
static inline enum model_pass stack_info_pass(const struct stack_info *info)
{
	return info->all_marks & (MARK_BACKWARD | MARK_BACKWARD_WORK) ? PASS_BACKWARD
	       : info->all_marks & MARK_FORWARD			      ? PASS_FORWARD
								      : PASS_NONE;
}

/** "forward", "backward" or "". */
static inline const char *model_pass_name(enum model_pass pass)
{
	return pass == PASS_FORWARD ? "forward" : pass == PASS_BACKWARD ? "backward" : "";
}

/** Never NULL: an unknown stack has stack_info_none. A failure shows in @infos->arena. */
const struct stack_info *stack_infos_get(struct stack_infos *infos, uint64_t stack_id);

/**
 * The same for a thread that is idle in its event loop: it is where the coroutine is, as if the
 * code that started the loop had called that.
 */
const struct stack_info *stack_infos_get_awaiting(struct stack_infos *infos, uint64_t loop_stack_id,
						  uint64_t stack_id);
