/* SPDX-License-Identifier: MIT */
/*
 * Runs every source of evidence on a process. It keeps what the sources have learnt about each
 * process from one sample to the next.
 *
 * Sampling can block for ever, so the agent does it only in a worker that can be abandoned.
 */
#pragma once

#include "node/agent/workers/task.h"
#include "node/evidence/evidence.h"

struct sampler;

typedef void (*sampler_callback)(void *context, const struct sample *sample);

/** @before_blocking, unless NULL, gets what is known so far before each source that may block. */
int sampler_create(sampler_callback before_blocking, void *context, struct sampler **ret);
void sampler_destroy(struct sampler *sampler);
DEFINE_CLEANUP(struct sampler, sampler_destroy)

/** Take one sample. Whatever goes wrong shows in its status and its gaps. */
void sampler_take(struct sampler *sampler, const struct task *task, struct arena *arena,
		  struct dictionary *dictionary, struct sample *ret);

/** What the sources say about the host on which a job was looked for. */
void sampler_describe_host(struct sampler *sampler, const struct evidence_search *search,
			   struct arena *arena, struct host_gpus *ret);

/** Add what the sources say about this host to a list that arena_append() has built. */
void sampler_check(struct sampler *sampler, struct arena *arena, struct check **checks,
		   uint32_t *count);
