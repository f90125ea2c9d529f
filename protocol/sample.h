/* SPDX-License-Identifier: MIT */
/*
 * One look at one process: facts, never judgements.
 *
 * Process and thread IDs are those that the agent sees, not those inside a container. Values that
 * reach the wire or disk are numbered by hand and never reused.
 */
#pragma once

#include "protocol/excerpts.h"
#include "protocol/gpu.h"
#include "protocol/gpu_progress.h"
#include "protocol/gpu_trace.h"
#include "protocol/recorder.h"

#define SAMPLE_THREADS_MAX 8192
#define SAMPLE_GAPS_MAX 16
#define ACTIVITY_VARIABLES_MAX 64
#define ACTIVITY_COROUTINES_MAX 32

#define ACTIVITY_EXCEPTIONS_MAX 6
#define STEP_VARIABLE "global_step"   /* a framework's count, whatever that calls it */
#define LOCAL_SOCKET "a local socket" /* the object of a wait on a Unix socket with no name */

enum wait_kind {
	WAIT_NONE = 0, /* running, or nothing is known */
	WAIT_SLEEP = 1,
	WAIT_FUTEX = 2, /* a condition, semaphore or lock that records no owner */
	WAIT_GIL = 3,
	WAIT_MUTEX = 4,
	WAIT_FILE_LOCK = 5,
	WAIT_THREAD = 6, /* a join */
	WAIT_CHILD = 7,
	WAIT_FILE = 8,
	WAIT_PIPE = 9,
	WAIT_SOCKET = 10,
	WAIT_POLL = 11, /* several descriptors */
	WAIT_PAGE_FAULT = 12,
};

/** What a blocked thread waits for, and who has it. */
struct thread_wait {
	const char *verb;   /* for files, pipes and sockets: "reading", "writing", "opening", ... */
	const char *object; /* a path, or a socket's peer as "10.0.0.7:29500" */
	uint64_t address;   /* of a futex */
	uint32_t holder_pid;  /* the lock's owner, the child, or the other end on this host; or 0 */
	uint32_t holder_tid;  /* 0 if only the process is known */
	uint8_t kind;	      /* enum wait_kind */
	bool timed;	      /* the call ends by itself after a time */
	bool awaits_requests; /* it waits on a listening socket, alone or among others */
};

/** A Python variable that holds a number. No other kind is read. */
struct variable {
	const char *name;
	int64_t integer;
	double real;
	uint32_t frame; /* an index into the thread's stack */
	bool is_real;
	bool is_global;
};

/** The asyncio tasks that are suspended with one stack, which runs on into those that await them.
 */
struct coroutine {
	const char *task_name; /* of the first */
	uint64_t stack_id;
	uint32_t task_count;
};

enum exception_kind {
	EXCEPTION_HANDLED = 0,	/* the thread is in `except`, `finally` or `with` for it */
	EXCEPTION_UNCAUGHT = 1, /* it has ended the program, which is exiting */
	EXCEPTION_OF_TASK = 2,	/* it has ended a task or a future, and nobody has read it */
	EXCEPTION_EARLIER = 3,	/* the first of the causes of the one before it in the list */
};

struct exception {
	const char *type;
	const char *message;   /* the job's own text, as in excerpts.h; or "" */
	const char *task_name; /* of an asyncio task, or "" */
	uint64_t stack_id;     /* its traceback, or 0 */
	uint8_t kind;	       /* enum exception_kind */
};

/** The part of a thread that stays the same for as long as it is stuck. */
struct activity {
	const char *name;	 /* the kernel's */
	const char *python_name; /* the `threading` module's, or "" */
	uint64_t stack_id;	 /* 0 if no stack was read */
	struct thread_wait wait;
	struct variable *variables;
	struct coroutine
		*coroutines; /* if it is idle in an event loop; what that waits for first */
	struct exception *exceptions;
	uint32_t exception_count;
	uint32_t variable_count;
	uint32_t coroutine_count;
	bool holds_gil;
};

enum thread_state {
	THREAD_UNKNOWN = 0,
	THREAD_RUNNING = 1,
	THREAD_SLEEPING = 2,
	THREAD_BLOCKED = 3, /* D */
	THREAD_STOPPED = 4,
	THREAD_TRACED = 5, /* stopped by a debugger */
	THREAD_FROZEN = 6, /* by its cgroup */
	THREAD_ZOMBIE = 7,
};

enum unwinder {
	UNWINDER_NONE = 0,
	UNWINDER_PROC = 1,
	UNWINDER_BPF = 2,	   /* every frame was found in the kernel */
	UNWINDER_BPF_AND_HOST = 3, /* BPF lacked a rule, and handed the rest over */
};

/** Whose a background thread is. */
enum thread_owner {
	OWNER_SELF = 0,
	OWNER_CHILD_MAIN =
		1,	 /* the main thread of an idle child, which is not among the processes */
	OWNER_CHILD = 2, /* another thread of such a child */
};

struct thread {
	struct activity *activity; /* never NULL in a capture; see sample_drop_unchanged() */
	uint64_t cpu_us;
	uint64_t switches;   /* voluntary context switches: how often it has gone to sleep */
	int64_t last_run_ns; /* when it was last on a CPU, on the clock of its sample; 0 if unknown
			      */
	uint32_t tid;
	uint32_t caller_digest; /* changes only if a library call has returned; 0 if unknown */
	uint8_t state;		/* enum thread_state */
	uint8_t unwinder;	/* enum unwinder */

	/* Only background threads have these. */
	uint16_t count; /* of threads that are alike */
	uint8_t owner;	/* enum thread_owner */
	bool is_timed;	/* they count towards their sample's background_run_ns */
};

/** Something that could not be seen. Equal gaps are reported once, so name no process in one. */
struct gap {
	const char *what;   /* "collectives: the Flight Recorder is off" */
	const char *remedy; /* "set TORCH_FR_BUFFER_SIZE=2000", or "" */
};

enum sample_status {
	SAMPLE_READ = 0,
	SAMPLE_EXITED = 1,
	SAMPLE_DENIED = 2,  /* may not be read: it has only what /proc tells everyone */
	SAMPLE_BLOCKED = 3, /* reading it did not return in time: it has only what never blocks */
	SAMPLE_FAILED = 4,  /* as a gap explains */
};

struct sample {
	int64_t time_ns;     /* on the wall clock of the process's host */
	uint64_t cpu_us;     /* of all threads, those that have ended included */
	uint64_t read_bytes; /* through read() and its like */
	uint64_t written_bytes;
	uint64_t sent_bytes; /* through its sockets, since any moment before its first sample */
	uint64_t received_bytes;
	uint64_t peer_bytes; /* received from other ranks through Gloo, if it has no recorder; else
				0 */
	uint64_t reaped_faults; /* of the children that it has waited for, so each one adds some */
	struct thread *threads; /* by thread ID, but the main thread first */
	struct recorder *recorder;     /* NULL if there is none or it was not read */
	struct gpu_state *gpu;	       /* NULL unless the process has loaded the CUDA driver */
	struct gpu_trace *gpu_trace;   /* NULL unless it is probed */
	struct gpu_progress *progress; /* NULL unless `hangdx run` started it */
	struct excerpts *excerpts;     /* NULL in most samples */
	struct gap *gaps;
	/* In a summary, the threads that no wait leads to. They have no IDs and no counters. */
	struct thread *background;
	int64_t background_run_ns; /* the latest last_run_ns of those */
	uint32_t background_count;
	uint32_t thread_count;
	uint32_t gap_count;
	uint32_t round;	   /* samples with the same number were asked for at the same instant */
	uint32_t commands; /* changes when a server's worker takes one; 0 if it is no such worker */
	uint8_t status;	   /* enum sample_status */
	bool awaits_answer; /* a source has asked for something that a later sample may hold */
	bool same_recorder; /* see sample_drop_unchanged() */
	bool same_gaps;
	bool same_gpu;
	bool same_gpu_trace;
	bool same_progress;
};

extern const struct codec_type gap_codec;
extern const struct codec_type sample_codec;

/*
 * In a summary, an operation's tid may be this plus the thread's place in every sample of its
 * process. Ranks that do the same then have equal operations.
 */
#define TID_BY_PLACE (1U << 31)

/** The thread @tid, which may be by place; or NULL. */
struct thread *sample_thread(const struct sample *sample, uint32_t tid);

/** @tid as the kernel has it, if it is by place. */
uint32_t sample_plain_tid(const struct sample *sample, uint32_t tid);

/** Threads, and then background threads: the one at @index, or NULL after the last. */
static inline const struct thread *sample_any_thread(const struct sample *sample, uint32_t index)
{
	if (index < sample->thread_count)
		return &sample->threads[index];
	index -= sample->thread_count;
	return index < sample->background_count ? &sample->background[index] : NULL;
}

#define for_each_any_thread(thread, sample)                                                     \
	for (const struct thread *thread, *once_ = (const void *)(sample); once_; once_ = NULL) \
		for (uint32_t index_ = 0; ((thread) = sample_any_thread(sample, index_)); index_++)

/** About how many bytes @sample would take if it shared nothing: a measure of the work it makes. */
size_t sample_weight(const struct sample *sample);

/** Note a gap, unless it is there already. Both strings are copied; @remedy may be NULL. */
void sample_add_gap(struct sample *sample, struct arena *arena, const char *what,
		    const char *remedy);

/**
 * Make the form that is sent and stored: @sample without what @previous (or NULL) already says.
 *
 * A thread that is as it was, at the same place in the list, becomes all zero; most threads are.
 * @ret shares memory with @sample, and takes its thread list from @arena.
 * Return: 0 or -ENOMEM.
 */
int sample_drop_unchanged(const struct sample *sample, const struct sample *previous,
			  struct arena *arena, struct sample *ret);

/**
 * Undo sample_drop_unchanged(), by pointing into @previous (or NULL).
 *
 * Return: 0, or -EBADMSG if @sample leans on something that is not there or its threads are out of
 * order.
 */
int sample_fill_unchanged(struct sample *sample, const struct sample *previous);

/* The words that JSON uses for these. */
const char *wait_kind_name(enum wait_kind kind);
const char *exception_kind_name(enum exception_kind kind);
const char *thread_state_name(enum thread_state state);
const char *sample_status_name(enum sample_status status);
