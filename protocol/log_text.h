/* SPDX-License-Identifier: MIT */
/* From the bytes at the end of a log to its last lines and its last traceback. */
#pragma once

#include "protocol/excerpts.h"

#define LOG_TAG_NONE 0

/**
 * Fill in the lines and the traceback of @ret, in @arena, from @size bytes that end with a NUL.
 * This changes @text. A failure shows in @arena.
 *
 * Colours are dropped, and of a line that was written over, as by a progress bar, the last form is
 * kept. Lines whose prefix names a rank other than @tag - 1 do not crowd out the rest.
 */
void log_text_excerpt(char *text, size_t size, uint32_t tag, struct arena *arena,
		      struct log_excerpt *ret);

/** True for the line that ends a traceback, as "KeyError: 1" or "queue.Empty". */
bool log_text_names_error(const char *text);
