/* SPDX-License-Identifier: MIT */
/* The table of ranks: for each rank of the job, its process, or why there is none. */
#pragma once

#include "coordinator/analysis/stacks/stack_info.h"
#include "protocol/capture.h"

#define RANK_NONE UINT32_MAX

enum rank_visibility {
	VISIBILITY_SEEN,
	VISIBILITY_EXITED,   /* before the capture */
	VISIBILITY_VANISHED, /* during it */
	VISIBILITY_DENIED,
	VISIBILITY_BLOCKED, /* reading it did not return */
	VISIBILITY_FAILED,
	VISIBILITY_HOST_SILENT,
	VISIBILITY_NOT_FOUND, /* on a host that answered, with no proof that it has exited */
	VISIBILITY_NO_HOST,
	VISIBILITY_COUNT,
};

struct rank_entry {
	const struct process *process; /* or NULL */
	const struct host *host;       /* or NULL */
	/* Of the samples to go by: those read in full, or else those with threads; or NULL. */
	const struct sample *first, *last;
	uint32_t first_child; /* an index into the capture's processes, or INDEX_NONE */
	uint32_t lead_tid;    /* of the thread that trains, or 0 if that is the main thread */
	uint8_t visibility;   /* enum rank_visibility */
	bool has_gpu;	      /* some sample has the state of its GPUs */
	bool has_progress;    /* or records from inside the process */
};

struct rank_table {
	const struct capture *capture;
	struct arena *arena;	   /* scratch for the whole analysis */
	struct stack_infos *infos; /* filled as they are needed */
	struct rank_entry *ranks;
	uint32_t rank_count;
	uint32_t seen_count;
	const struct process *driver; /* that gives the ranks their work, or NULL */
	const struct process **helpers;
	uint32_t helper_count;
	uint32_t *next_child;	       /* by process: the next child or orphan of the same rank */
	const struct process **by_pid; /* filled when first needed */
};

/** lead_threads_find() and driver_find() complete it. Return: 0 or -ENOMEM. */
int rank_table_init(struct rank_table *table, const struct capture *capture, struct arena *arena);

/** The process with @pid on the host of @neighbour, or NULL. */
const struct process *rank_table_find_process(const struct rank_table *table,
					      const struct process *neighbour, uint32_t pid);

/** The first child or orphan of @rank, or the one after @previous. NULL after the last. */
const struct process *rank_table_next_child(const struct rank_table *table, uint32_t rank,
					    const struct process *previous);

/** What @thread's stack means. */
const struct stack_info *rank_table_stack_info(const struct rank_table *table,
					       const struct thread *thread);

/** How long before the last sample of @rank its host's clock read @time_ns; 0 if that is 0. */
int64_t rank_table_age_ns(const struct rank_table *table, uint32_t rank, int64_t time_ns);

struct rank_gpus {
	const struct gpu_state *first, *last; /* both NULL if they were never seen */
};

/** The GPUs and ports of @rank, as first and last seen. */
struct rank_gpus rank_table_gpus(const struct rank_table *table, uint32_t rank);

/**
 * Call this for each rank in a pass over the samples. A large capture is scattered in memory, and
 * such a pass would otherwise spend most of its time waiting for it.
 */
void rank_table_prefetch(const struct rank_table *table, uint32_t rank);

/** The thread that does the work of @entry's rank in @sample, which has threads. */
static inline const struct thread *rank_entry_lead(const struct rank_entry *entry,
						   const struct sample *sample)
{
	return (entry->lead_tid ? sample_thread(sample, entry->lead_tid) : NULL) ?: sample->threads;
}

/** The first of the samples that @entry goes by, or the one after @previous; or NULL. */
const struct sample *rank_entry_next_sample(const struct rank_entry *entry,
					    const struct sample *previous);

/**
 * The one sample that stands for @process: its latest that was read in full, or else that has
 * threads, or else its latest. NULL if it has none.
 */
const struct sample *process_best_sample(const struct process *process);

/** The threads of @process as they were at @round: its latest sample with any by then; or NULL. */
const struct sample *process_sample_at(const struct process *process, uint32_t round);

/** What a log says of @rank. Never NULL. */
static inline const struct logged_end *rank_table_logged(const struct rank_table *table,
							 uint32_t rank)
{
	static const struct logged_end nothing = { .reporter = "", .missing_from = "" };
	const struct process *process = table->ranks[rank].process;

	return process && process->logged ? process->logged : &nothing;
}
