/* SPDX-License-Identifier: MIT */
/* Reading a job's source and logs with the job's own rights, in a child that exists for this. */
#pragma once

#include "node/process/target.h"
#include "protocol/excerpts.h"

#define SOURCE_FILE_BYTES_MAX (16 << 20) /* a larger file is not read */
#define LOG_END_BYTES_MAX (1 << 20)
#define SOURCES_PER_STACK_MAX 8 /* the user's innermost frames */

struct files_order {
	struct source_line *sources; /* with no text yet */
	uint32_t source_count;
	uint32_t tag; /* as in struct log_line, for the process's rank */
	bool wants_logs;
};

struct files_answer {
	struct excerpts excerpts;
	const char *changed_file; /* whose lines were left out for that; or "" */
	bool is_log_denied;
	bool is_other_user; /* whom the caller could not become, so nothing was read */
};

extern const struct codec_type files_answer_codec;

/** True if the source of @frame is worth showing. */
bool files_has_source(const struct frame *frame);

/**
 * Give up every right that the process @pid lacks, for good, and read. May block for ever.
 *
 * Return: false if the rights could not be given up, and then nothing was read.
 */
bool files_read(uint32_t pid, uint64_t start_ticks, struct files_order order, struct arena *arena,
		struct files_answer *ret);
