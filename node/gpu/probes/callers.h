/* SPDX-License-Identifier: MIT */
/*
 * The stacks that probes have walked: from a record to names, and from BPF's key to an ID.
 *
 * A new thread's stacks lack Python frames until the next sample.
 */
#pragma once

#include "node/gpu/probes/programs.h"
#include "node/python/interpreter.h"
#include "node/stacks/code_regions.h"
#include "protocol/dictionary.h"

struct callers;

/** What is kept for one process. Fill in the first two, and leave the rest zero. */
struct caller_process {
	struct target *target;
	uint16_t index; /* among the programs' processes */

	/* private */
	struct code_regions regions; /* its owner calls code_regions_deinit() */
	struct python_runtime python;
	bool has_python;
};

/** @programs and @modules must outlive it. Return: 0 or -ENOMEM. */
int callers_create(struct programs *programs, struct module_cache *modules, struct callers **ret);
void callers_destroy(struct callers *callers);

/** Tell BPF where the Python frames of the threads @tids are. May block for ever. */
void callers_prepare(struct callers *callers, struct caller_process *process, const uint32_t *tids,
		     uint32_t tid_count);

/** Name the stack of @event, and give its record back. @process may be NULL. May block for ever. */
void callers_add(struct callers *callers, struct caller_process *process,
		 const struct stack_event *event);

/** The ID of the stack that BPF knows as @key, or 0. */
uint64_t callers_find(struct callers *callers, uint64_t key);

const struct dictionary *callers_dictionary(const struct callers *callers);
