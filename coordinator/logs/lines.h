/* SPDX-License-Identifier: MIT */
/* From a log's bytes to its lines, as a terminal would have shown them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define LOG_LINE_BYTES_MAX (16 << 20)

/** Return: up to @size more bytes, 0 at the end, or a negative errno. */
typedef ssize_t (*lines_read_function)(void *context, char *bytes, size_t size);

/** @text ends with a NUL, and 8 more bytes may be read. It may be changed. */
typedef void (*lines_visit_function)(void *context, char *text, size_t length);

/**
 * Visit each line that is not empty. Colours and NULs are dropped, a no-break space is a space, and
 * a carriage return ends a line.
 *
 * Return: 0, -EFBIG for a line that is too long, -ENOMEM, or what @read gave.
 */
int lines_visit(lines_read_function read, void *source, lines_visit_function visit, void *context);
