/* SPDX-License-Identifier: MIT */
/* The reading of one log file, as the readers of each kind of line share it. */
#pragma once

#include "coordinator/logs/prefix.h"

#define RECORD_BYTES_MAX 2048
#define WRITER_CACHE_SLOTS 16384

/** A report of several lines, which names ranks other than its writer. */
enum open_report {
	REPORT_NONE,
	REPORT_HOROVOD,
	REPORT_RAS,
};

/** An entry of torchrun's list of failures, as far as it has been read. */
struct torchrun_failure {
	const char *host;
	int64_t rank;
	uint64_t until; /* the last line that may belong to it */
	bool is_root;
};

/** The same for a report of NCCL's RAS. */
struct ras_reading {
	int64_t gpu_count;
	int64_t most;	       /* the count of operations that most members have */
	uint64_t whole_groups; /* a bit for each group of communicators that span the job */
	bool is_whole;	       /* the communicator that it describes is one of those */
	bool is_behind;	       /* the ranks that it lists have launched fewer than most */
	bool lists_missing;
};

struct log_reading {
	struct log_events *events;
	struct log_line_parts line;
	struct log_moment moment;  /* of that line, but for its time */
	struct log_origin *origin; /* of the lines that have no launcher's prefix */
	uint64_t origin_key;
	uint64_t close_until; /* up to this line, some writer may be in the middle of something */
	int64_t time_ns;      /* the latest that any line has given */

	/* PyTorch's last line, which a terminal or an editor may have wrapped */
	struct {
		char text[RECORD_BYTES_MAX];
		struct log_line_parts parts;
		struct log_moment moment;
		size_t length; /* 0 if there is none */
		size_t first_width, last_width;
	} record;

	struct torchrun_failure failure;
	struct ras_reading ras;
	enum open_report report;
	uint64_t report_until;
	uint64_t heading_line; /* or 0 */
	int64_t section_rank;  /* of a heading such as "=== Rank 3", or NO_NUMBER */
	uint32_t dumped_pid;   /* py-spy's heading, or 0 */
	bool is_full;	       /* there are too many writers */
	struct cached_writer *cache;
};

struct cached_writer {
	uint64_t key;
	struct log_writer *writer;
};

/** The writer of @parts; if it has none yet, a new one if @must_exist, or else NULL. */
struct log_writer *reading_writer(struct log_reading *reading, const struct log_line_parts *parts,
				  bool must_exist);

/** The writer that stands for a process which the current line only names. NULL on failure. */
struct log_writer *reading_writer_of(struct log_reading *reading, enum writer_identity identity,
				     int64_t number);

/** Add @event, which the current line tells of, to @writer. That may be NULL. */
struct log_event *reading_add(struct log_reading *reading, struct log_writer *writer,
			      struct log_event event);

/** Add the current line itself. */
void reading_add_remark(struct log_reading *reading, enum remark_kind kind);

/** Note the time that the current line gives. Return: that, or 0. */
int64_t reading_note_time(struct log_reading *reading, struct log_writer *writer);

/** A copy of @length bytes of a log, which equal text shares. */
const char *reading_keep(struct log_reading *reading, const char *text, size_t length);

/** The same for the job's own text, with its secrets masked. */
const char *reading_keep_masked(struct log_reading *reading, const char *text);
