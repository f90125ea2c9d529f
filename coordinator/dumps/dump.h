/* SPDX-License-Identifier: MIT */
/* What one Flight Recorder dump says, as a struct recorder. */
#pragma once

#include "protocol/capture.h"

struct dump {
	struct recorder recorder;
	uint32_t world_size;  /* of the default group; 0 if the dump does not list its members */
	uint32_t ranks_named; /* the highest member of any group, plus 1 */
	bool groups_left_out;
};

/**
 * Read the @size bytes of a file, which have a NUL after them. @ret points into @capture's arena
 * and dictionary.
 *
 * @err says what is wrong without naming the file.
 * Return: 0, -ENOMSG if it is no dump after all, or another negative errno.
 */
int dump_read(const char *bytes, size_t size, struct capture *capture, struct error *err,
	      struct dump *ret);
