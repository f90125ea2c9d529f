/* SPDX-License-Identifier: MIT */
/* What a futex belongs to: a glibc mutex with an owner, a thread being joined, or neither. */
#pragma once

#include "node/evidence/evidence.h"
#include "node/waits/call.h"

/** Make @wait, which is WAIT_FUTEX, more exact if it can be. Reads memory, so may block. */
void futex_explain(const struct evidence_context *context, const struct call *call,
		   struct thread_wait *wait);
