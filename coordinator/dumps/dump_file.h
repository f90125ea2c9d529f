/* SPDX-License-Identifier: MIT */
/* Telling a dump from the other files of its folder, and parsing it as a pickle or as JSON. */
#pragma once

#include "coordinator/dumps/value.h"

#define DUMP_BYTES_MAX (256UL << 20)

/** True if a file that starts with these bytes looks like a dump. */
bool dump_file_is_dump(const char *bytes, size_t size);

/**
 * Parse the @size bytes of a file, which have a NUL after them. The values point into those.
 *
 * @err says what is wrong without naming the file.
 */
int dump_file_parse(const char *bytes, size_t size, struct arena *arena, struct error *err,
		    struct value **ret);
