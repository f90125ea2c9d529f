/* SPDX-License-Identifier: MIT */
/*
 * Find the jobs on this host, and the processes of one of them.
 *
 * Reading a process's environment, command line or memory can block for ever, so call these only
 * from a worker that can be abandoned. Each such read is announced first. If a call does not
 * return, make it again in another worker with the last PID announced in @passed_over.
 *
 * Results are allocated in the arena that is passed, and their text is safe to print.
 */
#pragma once

#include "protocol/selection.h"

#define DISCOVER_ANY_USER ANY_USER
#define DISCOVER_SELECTED_MAX 4096 /* processes; ranks come first, and a gap tells of the rest */

struct discover_options {
	/* Only this user's processes are read, listed or selected. */
	uint32_t uid;

	/* Processes that must not be read. They are placed by their relatives, if that is certain.
	 */
	const uint32_t *passed_over;
	uint32_t passed_over_count;

	/* Called with a PID before reads that may block, and with 0 after them. May be NULL. */
	void (*announce)(void *context, uint32_t pid);
	void *context;
};

/** List the jobs that have a live rank here, oldest first. Return: 0 or a negative errno. */
int discover_jobs(const struct discover_options *options, struct arena *arena, struct error *err,
		  struct found_job **ret, uint32_t *ret_count);

/**
 * Select processes to sample. A zombie is selected only if it is asked for by its PID.
 *
 * Return: 0; -ENOENT if there is no such job and -ENOTUNIQ if several fit, both with the jobs
 * that there are in @err; -ESRCH if there is no such process; -EPERM if it is another user's.
 */
int discover_select(const struct discover_options *options, const struct selector *selector,
		    struct arena *arena, struct error *err, struct selection *ret);
