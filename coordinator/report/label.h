/* SPDX-License-Identifier: MIT */
/* How the parts of a capture are named in any report for people. Results are in @arena. */
#pragma once

#include "coordinator/analysis/verdict.h"

/** Its function; or, if it has no name, its address. */
const char *label_function(struct arena *arena, const struct frame *frame);

/** "train.py:88", "libtorch_cpu.so" or "[kernel]". With @is_full, the whole path. */
const char *label_location(struct arena *arena, const struct frame *frame, bool is_full);

/** "tp #4811". */
const char *label_group(struct arena *arena, const struct wait_row *row);

/** "rank 137 on gpu017, pid 14603". */
const char *label_finding(struct arena *arena, const struct finding *finding);

/** "job 81234", or "the job" if it has no ID. */
const char *label_job(struct arena *arena, const struct job *job);

/** "512 of 512 ranks seen on 64 hosts, captured within 4 ms". */
const char *label_coverage(struct arena *arena, const struct capture *capture,
			   const struct verdict *verdict);

/** "2 -> 1 -> 0 -> 2", where each waits for the next; "" if the finding has no cycle. */
const char *label_cycle(struct arena *arena, const struct finding *finding);

/** What could not be seen, with its remedy in brackets. */
const char *label_gap(struct arena *arena, const struct gap *gap);
