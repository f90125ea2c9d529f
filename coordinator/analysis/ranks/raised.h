/* SPDX-License-Identifier: MIT */
/*
 * The exception that has taken a rank off its usual path, if there is one.
 *
 * It is the cause only if the rank then waits for ranks, threads or processes, or sleeps: a handler
 * can do ordinary work. One that the waiting ranks handle too is shown, and is never the cause.
 */
#pragma once

#include "coordinator/analysis/ranks/thread_chain.h"

/** All NULL if there is none. */
struct raised {
	const struct chain_link *link;	     /* the thread that handles it, or exits with it */
	const struct exception *exception;   /* in that thread's list */
	const struct log_traceback *printed; /* instead, where the interpreter has already gone */
	bool is_exiting;
	bool is_echo; /* it came from a wait for other ranks, so the fault may well be theirs */
};

struct raised raised_find(const struct rank_table *table, uint32_t rank,
			  const struct thread_chain *chain);

/** False for an exception that steers a working program, or that a library deals with by itself. */
bool exception_matters(const struct rank_table *table, const struct exception *exception);

/** True if the innermost of these @count frames of a traceback are in a wait for other ranks. */
bool traceback_ends_in_call(const struct frame *frames, uint32_t count);
