/* SPDX-License-Identifier: MIT */
/* Stacks in text: Python's tracebacks, faulthandler's and py-spy's dumps, and PyTorch's own. */
#pragma once

#include "coordinator/logs/reading.h"

/* Each takes the line that begins one. */
void stack_lines_begin_traceback(struct log_reading *reading);
void stack_lines_begin_dump(struct log_reading *reading);
void stack_lines_begin_issuer(struct log_reading *reading);

/** Take the current line, of @writer, which has begun one. */
void stack_lines_continue(struct log_reading *reading, struct log_writer *writer);

bool stack_lines_is_in_dump(const struct log_writer *writer);

/** End what @writer has begun, if anything. */
void stack_lines_end(struct log_reading *reading, struct log_writer *writer);
