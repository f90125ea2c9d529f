/* SPDX-License-Identifier: MIT */
/* Which few frames of a stack a verdict shows. */
#pragma once

#include "coordinator/analysis/stacks/stack_info.h"
#include "coordinator/analysis/verdict.h"

/**
 * Add to @line, which may be NULL: the library's call that the stack is in, the library's function
 * that the user called, and the user's own frames. If @other, the stack of another rank, is not
 * NULL, also the frame at which the two part, and what that calls.
 */
void shown_frames_add(struct evidence_line *line, const struct stack_info *info,
		      const struct stack_info *other);

/** Add the frame of a traceback that raised, and the user's. Its @count frames are innermost first.
 */
void shown_frames_add_traceback(struct evidence_line *line, const struct frame *frames,
				uint32_t count);

/** True if the two stacks part inside a library, so that the user's lines do not tell them apart.
 */
bool shown_frames_part_in_library(const struct stack_info *info, const struct stack_info *other);
