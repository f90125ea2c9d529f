/* SPDX-License-Identifier: MIT */
/* Where one rank is at the end of the capture, and whether that changed during it. */
#pragma once

#include "coordinator/analysis/ranks/resource_use.h"
#include "coordinator/analysis/state/observation.h"

struct rank_state {
	const struct thread_chain *chain;
	const struct rank_operations *operations;
	const struct stack_info *info;	    /* of the call, or else of the main thread */
	const struct frame *place;	    /* the line of the user's that it is at, or NULL */
	const struct comm_group *group;	    /* of @operation or @queued */
	const struct operation *operation;  /* the one that it waits in, or NULL */
	const struct operation *queued;	    /* the one that waits behind its own kernels, or NULL */
	const struct variable *tag_or_root; /* of the call, which partners must share */
	int64_t observed_ns;		    /* from its first sample to its last */
	uint32_t peer;			    /* or RANK_NONE */
	uint16_t observation_count;	    /* samples that show where it is */
	uint16_t busy_count;		    /* those in which it is outside any call */
	uint8_t batch_size; /* how many transfers, from @operation on, end together; or 0 */
	uint8_t activity;   /* enum rank_activity */
	uint8_t gpu_start;  /* enum gpu_start */

	/* It has an operation unfinished, but may be held up by something else. */
	bool wait_is_uncertain : 1;
	/* In every sample it had this activity and, if it waits, this wait. */
	bool same_wait_throughout : 1;
	/* A counter shows that it is one wait, not a series of waits that look alike. */
	bool wait_never_returned : 1;
	/* Every sample has it on the same lines, with the same numbers. */
	bool same_line_throughout : 1;
	/* It is taken to wait for nobody, but may be in an exchange that nothing records. */
	bool may_be_waiting : 1;
	bool is_on_gpu : 1;		  /* it waits for its GPU, whatever that is doing */
	bool kernel_is_overdue : 1;	  /* its GPU has one that takes far longer than usual */
	bool has_moved : 1;		  /* it finished exchanging something with other ranks */
	bool has_background_progress : 1; /* only its other threads did */
	bool has_run : 1;		  /* its main thread used the CPU or woke up */
	bool takes_commands : 1; /* it works when it is told to, so a silence is no pause */
	bool awaits_command : 1;
};

static inline bool rank_state_waits(const struct rank_state *state)
{
	return state->activity == ACTIVITY_WAITING || state->activity == ACTIVITY_WAITING_FOR_LOCK;
}

/** When its @operation, or else its @queued, was issued; 0 if that is not known. It has one. */
static inline int64_t rank_state_issued_ns(const struct rank_state *state)
{
	return comm_group_issued_ns(state->group, state->operation ?: state->queued);
}

/** True if only someone outside the job can end this activity. */
static inline bool rank_state_is_final(const struct rank_state *state)
{
	return state->activity == ACTIVITY_EXITED || state->activity == ACTIVITY_STOPPED ||
	       state->activity == ACTIVITY_DEADLOCKED;
}

/** True if it waits in a collective that some source lists. */
static inline bool rank_state_is_collective(const struct rank_state *state)
{
	return state->operation && state->operation->kind == OPERATION_COLLECTIVE;
}

/** True if it waits for no other rank, but for its own kernels. */
static inline bool rank_state_is_in_own_kernel(const struct rank_state *state)
{
	return state->activity == ACTIVITY_NOT_WAITING && state->is_on_gpu;
}

/** True if it waits for no other rank, but as chain_link_awaits_input() says. */
static inline bool rank_state_awaits_input(const struct rank_table *table,
					   const struct rank_state *state, bool is_any_input)
{
	return state->activity == ACTIVITY_NOT_WAITING && state->chain->count &&
	       chain_link_awaits_input(table, chain_last(state->chain), is_any_input);
}

static inline bool rank_state_is_send(const struct rank_state *state)
{
	return state->operation ? state->operation->kind == OPERATION_SEND
				: state->info->call.kind == CALL_SEND;
}

/** True if the calls of @a and @b are known to name different tags or roots. */
static inline bool rank_state_tags_or_roots_differ(const struct rank_state *a,
						   const struct rank_state *b)
{
	return a->tag_or_root && b->tag_or_root &&
	       a->tag_or_root->integer != b->tag_or_root->integer;
}

/** A wait for the GPU or for other ranks may spin, so there the CPU is no sign of work. */
struct work_sign rank_state_find_work(const struct rank_table *table, uint32_t rank,
				      const struct rank_state *state);

/** False in a wait for the GPU, which may sleep on a timer too. */
bool rank_state_is_in_timed_sleep(const struct rank_state *state);

/** The name of what @state waits in: "all_reduce", "file lock"; "" if it does not wait. */
const char *rank_state_operation_name(const struct rank_state *state);

/** As operation_signature(), for the collective that @state waits in, with its root if known. */
uint64_t rank_state_signature(const struct rank_state *state);

/** What @state has issued, or last finished, in the place of the collective that @waiter is in. */
const struct operation *rank_state_counterpart(const struct rank_state *state,
					       const struct rank_state *waiter);

/** @ret, which is from the threads of its last sample, with the wait that @state has found. */
struct observation rank_state_complete(const struct rank_state *state, struct observation ret);

/** The same from the samples of @rank, which was seen. */
struct observation rank_state_observe(const struct rank_table *table, uint32_t rank,
				      const struct rank_state *state);
