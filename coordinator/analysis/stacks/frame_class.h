/* SPDX-License-Identifier: MIT */
/* Whose code a frame is, and whether it tells a reader anything. */
#pragma once

#include "protocol/stack.h"

/** True in an installed package other than the framework. A job can live wholly in those. */
bool frame_is_in_application_package(const struct frame *frame);

/** False for a frame with no name, and for the plumbing of the interpreter, libc and the kernel. */
bool frame_is_informative(const struct frame *frame);

/** Add the function, file and line of @frame, which may be NULL, to @hash. */
uint64_t frame_hash_line(uint64_t hash, const struct frame *frame);

/** True if frame @index of @stack is one that a reader does not need, unless asked for. */
bool stack_folds_frame(const struct stack *stack, uint32_t index);
