/* SPDX-License-Identifier: MIT */
/* Saving a capture as a file, in bounded time. If its place fails, it goes to a temporary file. */
#pragma once

#include <limits.h>

#include "base/detached.h"
#include "protocol/capture_file.h"

#define SAVING_WAIT_S 3 /* for a folder that nobody has asked for */

struct saving {
	struct saving_state {
		const msgpack_sbuffer *bytes;
		const char *wanted; /* a path; or NULL for a new name in @folder */
		const char *folder;
		char name[128];
		char path[PATH_MAX];
		struct error error;
	} state;
	struct detached child;
	int64_t deadline_ns;
	bool is_over;
	bool is_elsewhere;
	struct error first_error; /* why it is */
};

/**
 * Start to save @bytes, the file of a capture with @info, at @wanted until @deadline_ns. With no
 * @wanted it gets a new name in @folder, where "" is the current one and NULL that for temporary
 * files.
 */
void saving_start(const msgpack_sbuffer *bytes, const struct capture_info *info, const char *wanted,
		  const char *folder, int64_t deadline_ns, struct saving *ret);

/** Wait until it is over, or until @until_ns. Return: where the capture is, or NULL. */
const char *saving_wait(struct saving *saving, int64_t until_ns);
