/* SPDX-License-Identifier: MIT */
/* Following a rank's main thread, through locks, joins and children, to what it waits for. */
#pragma once

#include "coordinator/analysis/ranks/rank_table.h"

#define CHAIN_LINKS_MAX 8 /* the last is taken as the end of the wait */

/** How a thread waits for the next one. */
enum wait_reason {
	REASON_NONE,
	REASON_OWNER,	 /* the kernel or the lock itself names the next thread */
	REASON_PEER,	 /* the next is the main thread of a process that it waits for */
	REASON_LOADER,	 /* the next is the loader worker that owes it a batch */
	REASON_BACKWARD, /* the next runs its backward pass */
	REASON_GUESS,	 /* the next is the only one that it could be waiting for */
};

struct chain_link {
	const struct process *process;
	const struct sample *sample;
	const struct thread *thread;
	const struct stack_info *info;
	enum wait_reason reason;
};

enum chain_end {
	CHAIN_ENDS_HERE,    /* the last thread waits for nothing that we can follow */
	CHAIN_ENDS_IN_CALL, /* for other ranks */
	CHAIN_ENDS_AT_LOCK, /* that @lock_holder has */
	CHAIN_ENDS_IN_LOOP, /* the last thread waits for the one at @loop_start */
};

struct thread_chain {
	struct chain_link *links; /* from the main thread on */
	uint32_t lock_holder;	  /* another rank */
	uint8_t count;
	uint8_t end; /* enum chain_end */
	uint8_t loop_start;
};

/**
 * Follow the main thread of @rank in @sample, which is one of that rank's own and has threads.
 *
 * The chain's links are in @room.
 */
struct thread_chain chain_follow(const struct rank_table *table, uint32_t rank,
				 const struct sample *sample,
				 struct chain_link room[CHAIN_LINKS_MAX]);

/** The captured process that has what @link's thread waits for, or its other end; or NULL. */
const struct process *chain_link_holder(const struct rank_table *table,
					const struct chain_link *link);

/** The one thread besides @except that runs the user's code; NULL if there are none or several. */
const struct thread *sample_only_user_thread(const struct rank_table *table,
					     const struct sample *sample,
					     const struct thread *except);

/** True if the user's Python code waits on a lock itself, and not in a queue, event or future. */
bool chain_link_is_in_bare_lock(const struct chain_link *link);

/**
 * True if @link's thread, or a Python thread beside it, waits on a listening socket. With
 * @is_any_input, any socket will do.
 */
bool chain_link_has_listener(const struct rank_table *table, const struct chain_link *link,
			     bool is_any_input);

/** True if @link's thread waits on such a socket itself, or on a queue beside one that does. */
bool chain_link_awaits_input(const struct rank_table *table, const struct chain_link *link,
			     bool is_any_input);

/** True for a main thread that was caught as it woke, with a stack that stops short. */
bool stack_is_unusable(const struct rank_table *table, uint32_t rank, const struct sample *sample);

/**
 * The chain of each rank, from its latest sample that shows where it is, in the table's arena. That
 * of a rank with no threads on record has no links. Return: NULL after a failure.
 */
const struct thread_chain *chains_follow(const struct rank_table *table);

static inline const struct chain_link *chain_last(const struct thread_chain *chain)
{
	return &chain->links[chain->count - 1];
}

/** The thread in the call that @chain ends in, or else the main thread. */
static inline const struct chain_link *chain_caller(const struct thread_chain *chain)
{
	return chain->end == CHAIN_ENDS_IN_CALL ? chain_last(chain) : chain->links;
}

/** What the stack of that thread means. @chain may have no links. */
static inline const struct stack_info *chain_info(const struct thread_chain *chain)
{
	return chain->count ? chain_caller(chain)->info : &stack_info_none;
}

/** True in a call that waits for a key in the store, and so for no operation. */
static inline bool chain_is_setting_up(const struct thread_chain *chain)
{
	enum call_kind kind = chain_info(chain)->call.kind;

	return kind == CALL_RENDEZVOUS || kind == CALL_STORE;
}

/** True if the thread @tid is in @chain, or runs backward passes for it. */
bool chain_has_thread(const struct thread_chain *chain, uint32_t tid);

/** False if @chain says nothing about where its rank is. */
bool chain_shows_place(const struct thread_chain *chain);

/** True if @chain ends in a call that only polls, or that a guess leads to. */
bool chain_is_uncertain(const struct thread_chain *chain);

/** A number that was passed to the call that @chain ends in, or NULL. */
const struct variable *chain_find_argument(const struct thread_chain *chain, enum name_role role);

/** The rank that the call or the lock at the end of @chain names, or RANK_NONE. */
uint32_t chain_peer(const struct thread_chain *chain, uint32_t rank_count);

/** A thread of @sample, other than @except, that is in a call for the job's own code; or NULL. */
const struct thread *chain_find_caller(const struct rank_table *table, const struct sample *sample,
				       const struct thread *except);

/** True for a loop of locks and joins, which nothing outside it can break. */
bool chain_is_deadlock(const struct thread_chain *chain);

/** True for a thread that a signal, a debugger or a cgroup keeps from running. */
bool thread_is_stopped(const struct thread *thread);

/** True if the main thread is stopped or deadlocked. */
static inline bool chain_is_stuck(const struct thread_chain *chain)
{
	return chain->count &&
	       (thread_is_stopped(chain->links->thread) || chain_is_deadlock(chain));
}

/** True for a wait that no request or message can end. */
bool thread_is_blocked(const struct thread *thread);

/** True for a thread that sleeps on a timer, an event or several descriptors. */
bool thread_is_idle(const struct thread *thread);

/** True if @thread is known to have been off the CPU for longer than @other. */
bool thread_has_slept_longer(const struct thread *thread, const struct thread *other);
