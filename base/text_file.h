/* SPDX-License-Identifier: MIT */
/* Files that people write, in whichever way their editor saved them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/** True if a file that starts with this byte is UTF-16. No UTF-8 text has either of those. */
static inline bool text_file_is_utf16(unsigned char first)
{
	return first == 0xfe || first == 0xff;
}

/**
 * Read @path, which is UTF-8 or UTF-16, as a UTF-8 string that the caller frees. Byte order marks
 * and no-break spaces become spaces.
 *
 * Return: 0, -EILSEQ if it is not text, or as file_read().
 */
int text_file_read(const char *path, size_t limit, struct error *err, char **ret);
