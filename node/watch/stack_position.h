/* SPDX-License-Identifier: MIT */
/*
 * The sign of progress where nothing counts collectives: whether a main thread is still in the same
 * call. MPI and CUDA spin while they wait, so its CPU time cannot say.
 *
 * It is the same call at the same Python lines with the same integer variables, or while the
 * callers' stack memory is unchanged.
 */
#pragma once

#include "node/symbols/module.h"
#include "protocol/backend.h"

/** What all positions share. Start with zeros, and set the first two. */
struct stack_position_reader {
	struct module_cache *modules;
	enum backend backend;
	void *stacks;
};

/** Of one process. Start with zeros. */
struct stack_position {
	uint64_t hash;
	void *memo;
};

void stack_position_deinit(struct stack_position *position, struct stack_position_reader *reader);

/**
 * Read the stack of @target's main thread, which may block for ever.
 *
 * Return: true if it has got elsewhere since the last reading. One that cannot be read has not.
 */
bool stack_position_read(struct stack_position *position, struct stack_position_reader *reader,
			 struct target *target);
