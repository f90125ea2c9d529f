/* SPDX-License-Identifier: MIT */
/* The roll call: for each rank of the job, its process, or why there is none. */
#pragma once

#include "coordinator/analysis/outline.h"
#include "protocol/capture.h"

#define RANK_NONE UINT32_MAX

enum presence {
	PRESENCE_SEEN,
	PRESENCE_EXITED,   /* before the capture */
	PRESENCE_VANISHED, /* during it */
	PRESENCE_DENIED,
	PRESENCE_BLOCKED, /* reading it did not return */
	PRESENCE_FAILED,
	PRESENCE_HOST_SILENT,
	PRESENCE_NOT_FOUND, /* on a host that answered, with no proof that it has exited */
	PRESENCE_NO_HOST,
	PRESENCE_COUNT,
};

struct attendee {
	const struct process *process; /* or NULL */
	const struct host *host;       /* or NULL */
	/* The samples to go by: those read in full, or else those with threads. NULL for none. */
	const struct sample *first, *last;
	/* The last of them in which the main thread's stack reaches the user's code, or else @last.
	 */
	const struct sample *clear;
	uint32_t first_child; /* an index into the capture's processes, or INDEX_NONE */
	uint8_t presence;     /* enum presence */
};

struct roll {
	const struct capture *capture;
	struct arena *arena; /* scratch for the whole analysis */
	struct outlines outlines;
	struct attendee *ranks;
	uint32_t rank_count;
	uint32_t *next_child;	       /* by process: the next child or orphan of the same rank */
	const struct process **by_pid; /* sorted when first needed */
};

/** Return: 0 or -ENOMEM. Call roll_deinit() either way. */
int roll_init(struct roll *roll, const struct capture *capture, struct arena *arena);
void roll_deinit(struct roll *roll);

/** The process with @pid on the host of @neighbour, or NULL. */
const struct process *roll_find_process(struct roll *roll, const struct process *neighbour,
					uint32_t pid);

/** The first child or orphan of @rank, or the one after @previous. NULL after the last. */
const struct process *roll_next_child(const struct roll *roll, uint32_t rank,
				      const struct process *previous);

/** The outline of @thread's stack. */
const struct outline *roll_outline(struct roll *roll, const struct thread *thread);

/** True if @sample is one of those that @attendee is judged by. */
bool attendee_counts(struct roll *roll, const struct attendee *attendee,
		     const struct sample *sample);

/** The latest sample of @process that has threads and is no later than @round, or NULL. */
const struct sample *process_sample_at(const struct process *process, uint32_t round);

/** The latest sample of @process that was read in full, or else its latest; NULL if it has none. */
const struct sample *process_best_sample(const struct process *process);

/** True for a thread that a signal, a debugger or a cgroup keeps from running. */
bool thread_is_stopped(const struct thread *thread);
