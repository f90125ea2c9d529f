/* SPDX-License-Identifier: MIT */
/*
 * Text from a job's own files: lines of its source, and the end of its logs.
 *
 * All of it has been through secrets_mask(). It may still hold secrets, so only a report that is
 * asked to shows it.
 */
#pragma once

#include "protocol/stack.h"

#define EXCERPT_SOURCES_MAX 256	    /* in one sample; the rest come with the next */
#define EXCERPT_LOGS_MAX 2	    /* standard output and standard error */
#define LOG_LINES_MAX 8		    /* of the process; as many of other ranks may be among them */
#define LOG_TRACEBACK_FRAMES_MAX 32 /* the innermost are kept */

struct source_line {
	const char *file;
	const char *text;
	uint32_t line;
};

struct log_line {
	const char *text;
	uint32_t tag; /* the rank that its prefix names, plus one; or 0 */
};

/** The last traceback that Python printed. */
struct log_traceback {
	struct log_line error; /* its last line: "KeyError: 'label'" */
	struct frame *frames;  /* innermost first */
	uint32_t frame_count;
	uint32_t lines_after; /* that the same rank may have written */
};

struct log_excerpt {
	const char *path;
	struct log_line *lines;		 /* oldest first */
	struct log_traceback *traceback; /* or NULL */
	uint64_t file_id;		 /* equal for the same file on one host */
	uint64_t inode;			 /* on a shared mount, also on other hosts */
	int64_t written_ns;		 /* on the host's wall clock */
	uint32_t line_count;
	bool is_forwarded; /* another process writes it, and may add its own or others' output */
};

/**
 * What was read for one sample. A host sends each source line once in a capture, with whichever
 * process needs it first, and a process's logs again only from time to time.
 */
struct excerpts {
	struct source_line *sources;
	struct log_excerpt *logs;
	uint32_t source_count;
	uint32_t log_count;
};

extern const struct codec_type log_line_codec;
extern const struct codec_type excerpts_codec;
