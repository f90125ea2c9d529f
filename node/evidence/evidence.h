/* SPDX-License-Identifier: MIT */
/*
 * The interface of a source of evidence. A worker runs each source in turn on a process, and each
 * adds its facts to the same sample.
 */
#pragma once

#include "protocol/backend.h"
#include "protocol/capture.h"
#include "protocol/check.h"
#include "protocol/selection.h"

struct module_cache;
struct target;

struct evidence_context {
	struct target *target;
	struct module_cache *modules;  /* the worker's */
	struct sample *sample;	       /* its threads are listed, each with an activity */
	struct arena *arena;	       /* for all that the sample points to */
	struct dictionary *dictionary; /* may have been emptied since the last sample */
	enum backend backend;
	const struct gpu_request *gpu_request; /* or NULL */
	int64_t wall_offset_ns;		       /* the clock of the samples less the monotonic one */

	bool may_ptrace;     /* a running thread may be stopped for a moment, as a last resort */
	bool is_last;	     /* the capture's last round */
	bool omits_job_text; /* read no message, log or source */
	bool is_routine;     /* a watch's sample, of which only one round is kept */
	enum process_role role;
	uint32_t rank_tag; /* its own or its owner's rank, plus one; or 0 */
	uint64_t session;  /* the same throughout one capture */

	/* The job's processes on this host, which may hold what the target waits for. */
	const uint32_t *job_pids;
	uint32_t job_pid_count;

	const struct sample *sleepers; /* threads that slept in an earlier sample; or NULL */
	/* For each thread: it is complete already, from an earlier sample. May be NULL. */
	const bool *recalled;

	/* This source's own note on this target: NULL at first, and kept between samples. */
	void **memo;
};

/** True for a process of a job that is no rank of it. */
static inline bool evidence_is_auxiliary(const struct evidence_context *context)
{
	return process_role_is_auxiliary(context->role);
}

static inline bool evidence_is_recalled(const struct evidence_context *context,
					const struct thread *thread)
{
	return context->recalled && context->recalled[thread - context->sample->threads];
}

static inline void evidence_add_gap(const struct evidence_context *context, const char *what,
				    const char *remedy)
{
	sample_add_gap(context->sample, context->arena, what, remedy);
}

/** A search of the host for a job, which is over. */
struct evidence_search {
	const struct selection *selection; /* NULL if the job was not found */
	const char *job;		   /* its name; else what was asked for, or "" */
	uint32_t uid;			   /* its user; else the asker, or ANY_USER */
};

struct evidence_source {
	const char *name;
	bool may_block; /* reads the target's memory or files; those that do not are run first */

	/* What the source keeps for the life of a worker. It starts as zeros. */
	size_t state_size;

	/* Free what the state holds, but not the state itself. May be NULL. */
	void (*deinit)(void *state);

	/*
	 * Add to the sample. What could not be seen is a gap, not a failure. A failure becomes a
	 * gap too, and -ESRCH or -EPERM sets the sample's status and ends it.
	 */
	int (*gather)(void *state, const struct evidence_context *context, struct error *err);

	/* Free a memo that is not NULL. If this is NULL, free() does it. */
	void (*forget)(void *state, void *memo);

	/* Say what the host's GPUs have logged, which needs no process. Never blocks. May be NULL.
	 */
	void (*describe_host)(void *state, const struct evidence_search *search,
			      struct arena *arena, struct host_gpus *ret);

	/* Add lines to `doctor`, with arena_append(). May be NULL. */
	void (*check)(void *state, struct arena *arena, struct check **checks, uint32_t *count);
};
