/* SPDX-License-Identifier: MIT */
/*
 * What a summary keeps of one sample: all that the analysis could look at.
 *
 * These rules follow coordinator/analysis/, and err on the side of keeping.
 * tests/unit/summary_test.c fails if a recorded hang gets another report through them.
 */
#pragma once

#include "base/index.h"
#include "protocol/capture.h"

/** What the samples of one host share. */
struct summary_context {
	const struct dictionary *dictionary;
	struct arena *arena; /* shows any failure */
	struct index stacks;
};

/** The threads of one process that are kept. It starts zeroed, and only grows. */
struct kept_threads {
	struct index tids;
	uint32_t *awaited_pids; /* other processes that their waits lead to */
	uint32_t awaited_count;
	bool awaits_children;
	bool is_active; /* it may be what its parent waits for */
};

/** Add the threads that matter in @sample. Return: true if any is new. */
bool kept_threads_add(struct kept_threads *kept, struct summary_context *context,
		      const struct sample *sample);

/** True if both samples have the same kept threads. */
bool kept_threads_match(const struct kept_threads *kept, const struct sample *a,
			const struct sample *b);

/**
 * The summary of @sample, which shares memory with it. With @is_by_place, which needs the same kept
 * threads in all samples of the process, operations name them by place.
 */
struct sample sample_summary_make(struct summary_context *context, const struct sample *sample,
				  const struct kept_threads *kept, bool is_by_place);

/** Count all threads of @child among the background threads of @summary. */
void sample_summary_add_child(struct summary_context *context, const struct sample *child,
			      struct sample *summary);
