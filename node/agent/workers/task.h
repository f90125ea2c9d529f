/* SPDX-License-Identifier: MIT */
/* What the agent and its workers say to each other. Both ends are always the same program. */
#pragma once

#include <stdatomic.h>

#include "protocol/message.h"

#define WORKERS_MAX 64 /* including those that were abandoned and have not died yet */
#define PASSED_OVER_MAX (2 * WORKERS_MAX)
#define TASK_FRAME_BYTES_MAX (64 << 20)

enum task_kind {
	TASK_JOBS,   /* the result is a struct hello, with only its jobs */
	TASK_SELECT, /* struct selection */
	TASK_SAMPLE, /* struct sample */
	TASK_CHECK,  /* struct checks */
	TASK_WATCH,  /* it never ends, and each REPLY_PARTIAL is a struct alarm */
};

struct task {
	struct selector selector;
	const struct watch_order *watch;
	uint32_t *pids; /* to sample: those of the job; else those to pass over */
	uint32_t pid_count;
	uint32_t uid; /* whose processes may be read; or ANY_USER */
	uint32_t pid;
	uint64_t start_ticks;
	int64_t wall_offset_ns; /* the wall clock less the monotonic one, as the capture began */
	uint64_t session;	/* each stack is sent once for as long as this stays the same */
	uint8_t kind;		/* enum task_kind */
	uint8_t backend;	/* enum backend */
	bool may_ptrace;
	bool is_last;
	bool is_routine;
	struct gpu_request gpu;
	bool quick; /* run only the sources that never block */
	bool omits_job_text;
	uint8_t role;	   /* enum process_role */
	uint32_t rank_tag; /* as in struct evidence_context */
};

enum reply_kind {
	REPLY_STACK,
	REPLY_MEMBERS,
	REPLY_PARTIAL, /* the sample so far, in case the next read does not return */
	/* Each of the rest ends the task. */
	REPLY_RESULT,
	REPLY_FAILURE, /* struct failure */
	REPLY_DIED,    /* from the pool, with no body */
};

/** Goes before each task and each reply. */
struct task_frame {
	uint32_t size;
	uint32_t kind; /* of a reply */
};

/** Shared memory, so that a scan of thousands of processes does not wake the agent for each. */
struct worker_slot {
	_Atomic uint32_t pid;	  /* the worker's own */
	_Atomic uint32_t reading; /* the process that it reads now, or 0 */
	_Atomic uint32_t beats;	  /* counts each time that it says so */
};

extern const struct codec_type task_codec;

/** Append a frame to @out. Return: 0 or -ENOMEM. */
int task_frame_append(uint32_t kind, const struct codec_type *type, const void *value,
		      msgpack_sbuffer *out);
