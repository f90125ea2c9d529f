/* SPDX-License-Identifier: MIT */
/* What a service tells its operator. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

/**
 * Write one line to standard error, with the time before it and control characters escaped.
 * After relay_start() it never waits, and counts the lines that find no room.
 */
void log_line(const char *format, ...) _printf_(1, 2);

/** Count an event. Return: true for the first, second, fourth and so on, which are worth a line. */
static inline bool log_count(uint64_t *count)
{
	uint64_t before = (*count)++;

	return !(before & *count);
}
