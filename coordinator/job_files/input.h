/* SPDX-License-Identifier: MIT */
/* A file, a pipe or standard input, which may be compressed with gzip or zstd, or be a tar archive.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define INPUT_START_BYTES 4096
#define INPUT_BYTES_MAX (256ULL << 30) /* once it is unpacked */
#define INPUT_EXPANSION_MAX 500	       /* times its packed size, beyond the floor */
#define INPUT_EXPANSION_FLOOR (256 << 20)

/** How much of all the inputs has been read, for a progress bar. */
struct input_progress {
	uint64_t total; /* 0 if it is not known */
	uint64_t done;	/* by the inputs before this one */
	int64_t drawn_ns;
	bool is_shown;
	bool is_drawn;
};

/** One file of an input: the input itself, or a member of the archive that it is. */
struct input {
	const char *path;
	int64_t modified_ns;
	char start[INPUT_START_BYTES + 1]; /* with a NUL after it */
	size_t start_size;
	bool is_member;
	struct error err; /* why reading failed, without the file's name */

	/* private */
	struct archive *archive;
	struct input_progress *progress;
	size_t start_taken;
	uint64_t file_size; /* 0 for a pipe */
	uint64_t unpacked;
};

/** Return: 0 to go on with the next file. */
typedef int (*input_visit_function)(void *context, struct input *input);

/**
 * Visit each file of @path, which is standard input if it is "-".
 *
 * Return: 0, what @visit gave, or a negative errno with why in @err, without the name.
 */
int input_visit(const char *path, struct input_progress *progress, input_visit_function visit,
		void *context, struct error *err);

/** As a lines_read_function, from the first byte on. */
ssize_t input_read(void *context, char *bytes, size_t size);

/** Read all of it, with a NUL after it. The caller frees that. Return: 0, -EFBIG or another errno.
 */
int input_read_all(struct input *input, size_t limit, char **ret, size_t *ret_size);

/** Take the progress bar off the screen. */
void input_progress_end(struct input_progress *progress);
