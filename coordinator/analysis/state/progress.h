/* SPDX-License-Identifier: MIT */
/*
 * The one answer to "has this rank moved?", for observations from one capture or from two.
 *
 * Progress is an operation that finishes, or a thread that returns from a communication call. What
 * a rank's other threads exchange may be a heartbeat beside training that has stopped, or the
 * training itself beside a main thread that only oversees it. The other ranks tell which.
 *
 * A command that a worker of vLLM or SGLang takes is progress too, and so is each queued step that
 * a GPU finishes while its host waits once for many. CPU use, a changing stack and operations that
 * are only queued are not. Nor are a host's Gloo collectives, while its NCCL operations pile up
 * behind one that does not finish.
 *
 * Where nothing counts operations, other signs stand in: returns from waits for the GPU for a CUDA
 * graph's replays, the wakings of Gloo's workers, bytes on Gloo's connections under JAX, and for
 * native MPI a change in the stack memory of the call's callers.
 */
#pragma once

#include "coordinator/analysis/state/observation.h"

enum progress_kind {
	PROGRESS_NONE,
	PROGRESS_BACKGROUND, /* only its other threads have exchanged something */
	PROGRESS_MOVED,
};

/** What a rank's threads show over a series of observations. */
struct progress_signs {
	uint16_t seen_count;	 /* observations that show where it is */
	uint16_t busy_count;	 /* those in which it is outside any call */
	uint16_t gpu_returns;	 /* from waits for its GPU */
	uint16_t worker_wakings; /* of the threads that wake only for collectives */
	bool has_run;		 /* its main thread used the CPU or woke up */
	bool has_caller_run;	 /* the thread in the call did */
	bool has_returned;	 /* from a communication call */
	bool has_helper_returned;
	bool has_taken_command;
	bool same_wait;
	bool same_line; /* and the same numbers */
};

struct rank_progress {
	uint64_t finished_count;
	uint8_t kind;	     /* enum progress_kind */
	bool same_wait;	     /* its activity and its wait never changed */
	bool never_returned; /* a count shows that it is one wait, and not a series that look alike
			      */
	bool is_held_waiter;
	bool is_always_busy;
	bool main_is_idle;
};

struct progress_signs progress_find_signs(const struct observation *series, uint32_t count);

/** Judge one rank by itself. @before is the marks of its first observation, and @after its last. */
struct rank_progress progress_decide(const struct progress_signs *signs,
				     const struct operation_marks *before,
				     const struct observation *after);

/** Both of those, for just two observations. */
struct rank_progress progress_between(const struct observation *before,
				      const struct observation *after);

/** Judge each of the @count @ranks of a job again, beside the others. */
void progress_compare_ranks(struct rank_progress *ranks, uint32_t count);
