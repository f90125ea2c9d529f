/* SPDX-License-Identifier: MIT */
/*
 * Which file a process's output ends up in.
 *
 * A descriptor may be that file, or a pipe that a launcher or `tee` copies to its own output, or a
 * pipe to the runtime of a container, which keeps a log.
 *
 * Those logs are below /var/log/containers or /var/lib/docker, and belong to root.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define OUTPUT_HOPS_MAX 4	 /* processes that pass it on; it is not followed further */
#define OUTPUT_ANCESTORS_MAX 16	 /* among which, and their children, a pipe's reader is sought */
#define OUTPUT_CHILDREN_MAX 1024 /* of each */

enum output_format {
	OUTPUT_PLAIN,
	OUTPUT_CRI,    /* a time, a stream and a flag come before each line */
	OUTPUT_DOCKER, /* each line is in a JSON object */
};

struct output {
	int path_fd; /* opened with O_PATH, so it gives no right to read; or -1 */
	char path[PATH_MAX];
	enum output_format format;
	uint32_t holder_uid; /* of the process that has a plain file open */
	bool is_forwarded;   /* that process is a launcher or the like */
};

/** Follow descriptor @number of process @pid to a file, or return false. May block for ever. */
bool output_find(uint32_t pid, int number, struct output *ret);
