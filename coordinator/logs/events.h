/* SPDX-License-Identifier: MIT */
/*
 * What a job's logs say, as a short list of events for each writer. A writer is one rank's part of
 * one file, or whatever wrote the lines there that name no rank.
 */
#pragma once

#include "base/index.h"
#include "protocol/capture.h"

#define LOG_WRITERS_MAX (1 << 20) /* with more, the command fails */
#define WRITER_EVENTS_MAX 16	  /* the latest are kept */
#define WRITER_LINES 3		  /* its last ones */
#define WRITER_LINE_BYTES 256
#define LOGGED_FRAMES_MAX 64 /* of one stack; the innermost are kept */
#define LOGGED_THREADS_MAX 32
#define NO_NUMBER (-1)

struct log_moment {
	uint64_t line;	 /* counted over all files, which are read oldest first */
	int64_t time_ns; /* the latest that its writer had given by then; or 0 */
	uint32_t file;
	uint32_t attempt;
	bool is_exact;	    /* @time_ns is its own line's, or its launcher's */
	bool is_of_attempt; /* the path of its file gives @attempt, which is otherwise 0 */
};

enum log_event_kind {
	EVENT_WATCHDOG,	 /* a line of PyTorch's about a timeout */
	EVENT_TRACEBACK, /* with those that it was chained to */
	EVENT_EXIT,	 /* its launcher says how it ended */
	EVENT_XID,
	EVENT_MISSING, /* another rank, or a tool, says that it is what the others wait for */
	EVENT_STACKS,  /* from py-spy or faulthandler */
	EVENT_RESTART, /* of the whole job; no rank's */
	EVENT_REMARK,
};

/** A line that is only quoted. The first kinds say most. */
enum remark_kind {
	REMARK_CULPRIT,	  /* from the report of a watch, which saw the job alive */
	REMARK_CANCELLED, /* the scheduler has ended the job */
	REMARK_NETWORK,	  /* an error of NCCL's */
	REMARK_MEMORY,	  /* the kernel has killed some process */
	REMARK_ENDED,	  /* a launcher says that some process has failed */
	REMARK_KIND_COUNT,
};

struct logged_exception {
	const struct stack *stack;
	const char *type;
	const char *text; /* "KeyError: 'label'", masked; NULL if there is none */
	bool is_echo;	  /* it only tells that another rank has not answered, or has gone */
	bool is_timeout;
	bool is_interrupt; /* it came from a signal, so it only shows where the rank was */
};

struct logged_absence {
	const char *reporter;  /* "PyTorch's desync report" */
	const char *operation; /* or "" if the rank does not answer at all */
	bool is_sure;
	bool is_in_group; /* it counts ranks within the group that has timed out */
	bool is_timeout;  /* or else it only warns of a stall */
};

struct logged_thread {
	const struct stack *stack;
	const char *name;
	uint32_t tid;
	uint8_t state; /* enum thread_state */
};

struct log_event {
	struct log_moment moment;
	enum log_event_kind kind;
	union {
		struct {
			struct watchdog_line line;
			const struct stack *stack; /* that issued the operation, or NULL */
			const char *text;	   /* of a CUDA error */
			int64_t signaller;     /* the rank that a notice is from, or NO_NUMBER */
			int64_t last_sequence; /* of those that timed out behind it */
		} watchdog;
		struct {
			struct logged_exception first, last; /* the same, unless it is a chain */
			const char *prefix;		     /* of its last line */
			bool is_uncaught; /* by its frames. A handler in the outermost may have
					     printed it. */
			bool is_tagged;	  /* by PyTorch, which does that only for one that ends the
					     rank */
			uint64_t lines_after;
			uint64_t lines_before; /* that its writer had written by its end */
		} traceback;
		struct {
			const char *host; /* or NULL */
			int code;	  /* negative for a signal */
			bool is_first;	  /* the launcher takes it for the root cause */
		} exit;
		struct {
			const char *text;
			enum remark_kind kind;
		} remark;
		struct xid xid;
		struct logged_absence missing;
		struct {
			struct logged_thread *threads; /* the main one first */
			uint32_t count;
		} stacks;
	};
};

/** One launcher's prefix in one file, or the files of one folder of torchrun's. */
struct log_origin {
	const char *host; /* or NULL */
	int64_t hint;	  /* the rank that its prefix or its path suggests, or NO_NUMBER */
	int64_t tag;	  /* the first rank that its lines have named, or NO_NUMBER */
	uint32_t pid;
	uint32_t attempt;
	uint32_t group_rank_count; /* of its writers that are known by one */
	bool is_one_process;	   /* by its prefix or its path */
	bool has_several_tags;
	bool has_launcher; /* torchrun writes there, so it has several processes after all */
	bool is_in_name;   /* its hint is from its path */
	bool is_local;	   /* its hint counts within a host */
};

enum writer_identity {
	WRITER_UNKNOWN,
	WRITER_RANK,
	WRITER_GROUP_RANK, /* within some group, which may be the whole job */
	WRITER_HINT,	   /* its number is a launcher's, as that of a task of srun is */
	WRITER_PID,
};

struct log_writer {
	struct log_origin *origin;
	struct log_event *events; /* oldest first */
	struct open_stack *open;  /* the traceback or the dump that it is writing, or NULL */
	const char *host;	  /* or NULL */
	int64_t time_ns;
	uint64_t line_count;
	uint64_t last_line;
	uint32_t event_count;
	uint32_t file;
	uint32_t number; /* as @identity says */
	uint32_t pid;
	uint32_t rank; /* once it is known; RANKS_MAX if it is not */
	uint8_t identity;
	uint16_t lengths[WRITER_LINES]; /* by line number, in turn */
	char (*lines)[WRITER_LINE_BYTES];
};

struct log_file {
	const char *path;
	int64_t modified_ns;
	uint64_t last_line;
	bool is_of_job; /* it has an event, or a line that names its rank */
};

struct log_events {
	struct arena arena;
	struct dictionary stacks;
	struct index origin_index, writer_index, texts, source_index;
	struct log_writer **writers;
	struct log_file *files;
	struct source_line *sources; /* as tracebacks quote them */
	uint64_t report_line;	     /* where the last report of a stall begins, or 0 */
	uint32_t writer_count;
	uint32_t file_count;
	uint32_t source_count;
	uint32_t world_size;   /* that some line gives; or 0 */
	bool has_tags;	       /* of PyTorch's */
	bool has_folded_lines; /* Ray has left out those that repeat */
};

#define for_each_writer(writer, events) \
	for_each_item(writer, (events)->writers, (events)->writer_count)

/** Add @event to @writer. One that only repeats or completes an earlier one is merged with it. */
struct log_event *log_writer_add(struct log_writer *writer, struct arena *arena,
				 const struct log_event *event);

/** Complete @known with @more, if both tell of the same timeout. Return: true if they do. */
bool log_event_merge(struct log_event *known, const struct log_event *more);

static inline bool log_event_is_watchdog(const struct log_event *event, enum watchdog_kind kind)
{
	return event->kind == EVENT_WATCHDOG && event->watchdog.line.kind == kind;
}

/** True for a line in which a rank says that an operation of its own has timed out. */
static inline bool log_event_is_timeout(const struct log_event *event)
{
	return log_event_is_watchdog(event, WATCHDOG_TIMEOUT) ||
	       log_event_is_watchdog(event, WATCHDOG_FAILURE);
}

/** True for a traceback with which a rank ends, for a reason of its own. */
static inline bool log_event_is_crash(const struct log_event *event)
{
	return event->kind == EVENT_TRACEBACK && event->traceback.is_uncaught &&
	       !event->traceback.first.is_echo && !event->traceback.last.is_echo &&
	       !event->traceback.last.is_interrupt;
}
