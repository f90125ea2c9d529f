/* SPDX-License-Identifier: MIT */
/* The small pieces of a verdict's sentences. All are allocated in the arena that is passed. */
#pragma once

#include "protocol/rankset.h"
#include "protocol/sample.h"

#define WORDING_RANKS_WIDTH 32

/** "4 ms", "0.9 s", "47 s", "12 min". */
const char *wording_duration(struct arena *arena, int64_t duration_ns);

/** "40 kB", "96 MB", "1.2 GB". */
const char *wording_bytes(struct arena *arena, uint64_t bytes);

/** "1 rank", "7 ranks". */
const char *wording_count(struct arena *arena, uint64_t count, const char *noun);

/** `task "Task-2"`, `task "Task-2" and 7 more`. */
const char *wording_tasks(struct arena *arena, const struct coroutine *coroutine);

/** "rank 3", "ranks 0-2,5". */
const char *wording_ranks(struct arena *arena, const struct rankset *ranks);

/** "train.py:88", "transformers/trainer.py:2240" or "libtorch_cpu.so". */
const char *wording_location(struct arena *arena, const struct frame *frame);

/** What a thread is doing: "is blocked reading /data/a", "waits for the GIL". */
const char *wording_activity(struct arena *arena, const struct thread *thread);

/** What NCCL calls @result, an ncclResult_t that is an error: "a remote error". */
const char *wording_nccl_error(struct arena *arena, uint32_t result);
