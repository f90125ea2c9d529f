/* SPDX-License-Identifier: MIT */
/* Telling a dump from the other files of its folder, and parsing it as a pickle or as JSON. */
#pragma once

#include "coordinator/dumps/value.h"

#define DUMP_BYTES_MAX (256UL << 20)

/**
 * Parse the file at @path into @arena. Of a file that is no dump, only the start is read.
 *
 * The values point into *@ret_bytes, which the caller frees, also after a failure. @err says what
 * is wrong without naming the file.
 * Return: 0; -ENOMSG for a file that is no dump; -EIO for one that cannot be read, and so may be
 * anything; or, for a dump that cannot be used, another negative errno.
 */
int dump_file_parse(const char *path, struct arena *arena, struct error *err, char **ret_bytes,
		    struct value **ret);
