/* SPDX-License-Identifier: MIT */
/* The bytes of one Flight Recorder dump, as a struct recorder. */
#pragma once

#include "protocol/capture.h"

#define DUMP_BYTES_MAX (256UL << 20)
#define DUMP_SNIFF_BYTES 4096

struct dump {
	struct recorder recorder;
	uint32_t world_size;  /* of the default group; 0 if the dump does not list its members */
	uint32_t ranks_named; /* the highest member of any group, plus 1 */
	bool groups_left_out;
};

/** True if the first DUMP_SNIFF_BYTES of a file, or all of a shorter one, could start a dump. */
bool dump_is_likely(const char *bytes, size_t size);

/**
 * Parse a pickle or JSON. @ret points into @capture's arena and dictionary.
 *
 * @err says what is wrong without naming the file.
 * Return: 0, -ENOMSG for sound data that is not a dump, -EBADMSG or -ENOMEM.
 */
int dump_parse(const char *bytes, size_t size, struct capture *capture, struct error *err,
	       struct dump *ret);
