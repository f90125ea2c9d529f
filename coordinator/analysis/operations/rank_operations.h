/* SPDX-License-Identifier: MIT */
/*
 * The one model of a rank's operations. Each source has an adapter that fills it, and later stages
 * ask what is known, never which source knows it.
 *
 * An unfinished operation need not be what its rank waits for. It is set aside if another thread
 * issued it, or if later ones have begun, as with a receive that was posted early.
 */
#pragma once

#include "coordinator/analysis/ranks/thread_chain.h"

enum operation_knowledge {
	KNOWS_GROUPS = 1 << 0,	     /* so it has issued nothing in a group that is not listed */
	KNOWS_COMPLETIONS = 1 << 1,  /* so with nothing unfinished, its GPU is in none of them */
	KNOWS_EVERY_STEP = 1 << 2,   /* a step between two samples would have changed a count */
	KNOWS_ONLY_PENDING = 1 << 3, /* finished operations were left out */
};

enum gpu_start {
	GPU_START_UNKNOWN,
	GPU_HAS_BEGUN,
	GPU_HAS_NOT_BEGUN,
};

/** What is known of an exchange that no source lists, such as one in a graph's replay. */
enum unlisted_exchange {
	UNLISTED_UNKNOWN,
	UNLISTED_UNFINISHED, /* there is one, and it has not moved during the capture */
	UNLISTED_BEGUN,
	UNLISTED_NOT_BEGUN,
};

/** The unfinished operation that holds a rank up. */
struct awaited_operation {
	const struct comm_group *group;
	const struct operation *operation; /* NULL if there is none */
	uint8_t batch_size; /* how many transfers, from @operation on, end together; or 0 */
	uint8_t gpu_start;  /* enum gpu_start */
	bool is_new;	    /* it was issued during the capture */
	bool is_stale;	    /* it may have finished long ago */
	/* The rank has gone on past it, or another thread issued it, so it may hold nothing up. */
	bool is_aside;
	/* It may have been posted early, while the GPU is in a kernel of its own. */
	bool may_be_posted;
	bool is_posted;		/* by a call that is known not to wait for it */
	bool is_blocking;	/* by one that is known to */
	bool has_queued_beside; /* in another group */
	/* The rank's main line of work issued it, and cannot go on for long without it. */
	bool is_needed;
};

/** Numbers that stay the same for as long as a rank gets nowhere. Each is 0 if it is not known. */
struct operation_marks {
	uint64_t finished;     /* operations, plus one */
	uint64_t own_finished; /* changes when one ends that its main line of work issued */
	uint64_t awaited;      /* stands for the operation that holds it up */
	uint64_t gpu_position; /* changes when its GPU finishes the oldest that it has */
	uint64_t gpu_steps;    /* changes when any part of an operation ends */
	uint64_t launches;     /* changes when the host launches a collective */
};

struct rank_operations {
	const struct comm_group *groups;
	const uint32_t *sizes; /* of each group, where its members are not listed; or NULL */
	const struct earlier_pause *pauses;
	uint32_t pause_count;
	uint32_t group_count;
	uint32_t gap_count; /* how many operations its history spans */
	struct awaited_operation awaited;
	struct operation_marks first, last;	/* of the capture */
	const struct unfinished_kernel *kernel; /* that its GPU may be stuck in, or NULL */
	uint64_t issued;			/* of all kinds; 0 if that is not counted */
	int64_t last_issue_ns;
	int64_t progress_ns;   /* when it last made any; 0 if unknown */
	int64_t own_finish_ns; /* when @own_finished last changed; 0 if unknown */
	int64_t longest_gap_ns;
	uint8_t knows;	  /* enum operation_knowledge */
	uint8_t unlisted; /* enum unlisted_exchange */
	bool is_at_stopped_link;
	bool lacks_data;	/* its GPU waits in a collective for data that has not arrived */
	bool has_graphs;	/* CUDA graphs hold some of its operations */
	bool may_have_unlisted; /* its GPU may wait in an exchange that no source lists */
	bool is_behind;		/* other members have launched collectives that it has not */
	bool is_left_waiting;	/* its GPU is in a transfer whose other side has finished */
};

static inline bool comm_group_is_on_gpu(const struct comm_group *group)
{
	return library_backend_is(group->backend, BACKEND_ON_GPU);
}

static inline bool awaited_is_on_gpu(const struct awaited_operation *awaited)
{
	return awaited->operation && comm_group_is_on_gpu(awaited->group);
}

/** @operation, which is pending in @group, with the rest of its batch. */
struct awaited_operation awaited_make(const struct comm_group *group,
				      const struct operation *operation);

/**
 * Give @operations room for @more groups after those that it has, in @arena.
 *
 * Return: the first of the new ones, which are not yet counted; or NULL.
 */
struct comm_group *rank_operations_extend(struct rank_operations *operations, struct arena *arena,
					  uint32_t more);

/** Have @operations await the first that is pending in @group, @is_steady since the first sample.
 */
void rank_operations_await(struct rank_operations *operations, const struct comm_group *group,
			   bool is_steady);

/** What @operations has of the group that another rank knows as @view, or NULL. */
const struct comm_group *rank_operations_find_group(const struct rank_operations *operations,
						    const struct comm_group *view);

/** The collective number @sequence, if it is unfinished or the latest in @view; else NULL. */
const struct operation *comm_group_find_collective(const struct comm_group *view,
						   uint64_t sequence);

/** The oldest unfinished transfer of @peer that could complete @transfer of @rank; or NULL. */
const struct operation *rank_operations_other_side(const struct rank_operations *peer,
						   const struct comm_group *view,
						   const struct operation *transfer, uint32_t rank);
