/* SPDX-License-Identifier: MIT */
/* How the parts of a capture are named in any report for people. Results are in @arena. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "coordinator/report/options.h"

#define LABEL_STEPS_MAX 3

/** Its function; or, if it has no name, its address. */
const char *label_function(struct arena *arena, const struct frame *frame);

/** As wording_location(), or "[kernel]". With @is_full, the whole path. */
const char *label_location(struct arena *arena, const struct frame *frame, bool is_full);

/** "next_batch (train.py:88)". */
const char *label_frame(struct arena *arena, const struct frame *frame);

/** "HUNG", "CANNOT TELL". */
const char *label_status(enum verdict_status status);

/** "CULPRIT", "STRAGGLER", "SUSPECT" or "NOT BLAMED". */
const char *label_role(const struct verdict *verdict, const struct finding *finding);

/** What the ranks in the verdict's rows are: "WAITING", "LAST SEEN" or "RANKS". */
const char *label_rows(const struct verdict *verdict);

/** "HUNG: job 81234", or "Threads" for a NULL @verdict. */
const char *label_title(struct arena *arena, const struct capture *capture,
			const struct verdict *verdict);

/** "2026-12-25 03:15:02 UTC". */
const char *label_time(struct arena *arena, int64_t time_ns);

/** ", since 03:14:15", or "" if the start of the stall is not known. */
const char *label_since(struct arena *arena, const struct terminal_style *style,
			const struct verdict *verdict);

/** The heading of an exception's traceback: "it is handling KeyError". */
const char *label_exception(struct arena *arena, const struct exception *exception);

/** "backward pass", or "". */
const char *label_pass(struct arena *arena, const struct wait_row *row);

/** "rank 137, pid 14603 on gpu017: train.py". */
const char *label_process(struct arena *arena, const struct capture *capture,
			  const struct process *process);

/** Python's name for it, or else the kernel's. */
const char *label_thread(const struct thread *thread);

/** "thread 14603" or, for background threads, "47 threads". */
const char *label_thread_id(struct arena *arena, const struct thread *thread);

/** The heading of a coroutine's stack: `task "Task-2" and 7 more await`. */
const char *label_coroutine(struct arena *arena, const struct coroutine *coroutine);

/** "holds the GIL and waits for a mutex [thread 14610]". */
const char *label_activity(struct arena *arena, const struct thread *thread);

/** "step=3 loss=0.25": the variables of one frame of a thread, or "". */
const char *label_variables(struct arena *arena, const struct activity *activity, uint32_t frame);

/** "all_reduce #4811", "send #7 with rank 3". */
const char *label_operation(struct arena *arena, const struct operation *operation);

/** The frame that stands for the call that issued @operation, or NULL. It lies in @capture. */
const struct frame *label_issuing_frame(const struct capture *capture,
					const struct operation *operation);

/** "12.3 us": three digits, since kernels differ by microseconds. */
const char *label_span(struct arena *arena, uint64_t duration_ns);

/** "tp #4811". */
const char *label_group(struct arena *arena, const struct wait_row *row);

/** "rank 137 on gpu017, pid 14603". */
const char *label_finding(struct arena *arena, const struct finding *finding);

/** "job 81234", or "the job" if it has no ID. */
const char *label_job(struct arena *arena, const struct job *job);

/** "512 of 512 ranks seen on 64 hosts, at 03:15:02 CET on 2026-12-25". */
const char *label_coverage(struct arena *arena, const struct terminal_style *style,
			   const struct capture *capture, const struct verdict *verdict);

/** "2 -> 1 -> 0 -> 2", where each waits for the next; "" if the finding has no cycle. */
const char *label_cycle(struct arena *arena, const struct finding *finding);

/** What to do next: one step, or one for each culprit that needs another. Return: how many. */
uint32_t label_steps(struct arena *arena, const struct verdict *verdict,
		     const char *ret[LABEL_STEPS_MAX]);

/** What could not be seen, with its remedy in brackets. */
const char *label_gap(struct arena *arena, const struct gap *gap);
