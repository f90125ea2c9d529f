/* SPDX-License-Identifier: MIT */
/*
 * Most of a rank's threads sleep for hours. A thread that has not run has the stack that
 * it had, so a watch's routine samples take that from the sample before.
 */
#pragma once

#include "node/evidence/evidence.h"

/** Those of one process, as they were last read. Start with zeros. */
struct sleepers {
	struct arena arena;
	struct dictionary stacks;
	struct sample sample; /* only its threads, whose times are on the monotonic clock */
};

void sleepers_deinit(struct sleepers *sleepers);

/** Complete each thread of the sample that has not run since, and list it in @context->recalled. */
void sleepers_recall(const struct sleepers *sleepers, struct evidence_context *context);

/** Note the sleepers of the finished sample. */
void sleepers_note(struct sleepers *sleepers, const struct evidence_context *context);
