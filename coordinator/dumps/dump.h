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
 * Read the file at @path. @ret points into @capture's arena and dictionary.
 *
 * @err says what is wrong without naming the file.
 * Return: as dump_file_parse().
 */
int dump_read(const char *path, struct capture *capture, struct error *err, struct dump *ret);
