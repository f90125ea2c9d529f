/* SPDX-License-Identifier: MIT */
/*
 * Captures written by hand, for tests of what is made of them.
 *
 * A stack is written innermost first, as "function@file:line" for a Python frame and
 * "function@module" for a native one, with spaces in between. A Python file is the user's own
 * unless its path is that of a library, such as one with "/site-packages/".
 *
 * trial.h has shorter ways to write the usual jobs, and to check a verdict.
 */
#pragma once

#include "base/clock.h"
#include "coordinator/analysis/analysis.h"
#include "tests/unit/unit.h"

#define SKETCH_START_NS (1800000000 * NS_PER_S)
#define SKETCH_ROUNDS 9
#define SKETCH_WINDOW_NS (5 * NS_PER_S)
#define SKETCH_PATIENCE_NS (4 * NS_PER_S) /* so that a stall with no work is hung at once */

#define IN_TORCH(call)                           \
	"c10d::Work::wait@libtorch_cpu.so " call \
	"@/site-packages/torch/distributed/distributed_c10d.py:9 "

/** A process, the same in every round unless a member below says otherwise. */
struct sketched {
	uint32_t rank;
	uint32_t host;
	uint32_t child_pid; /* makes it a child of the rank */
	enum sample_status status;
	const char *stack;
	enum thread_state state; /* asleep by default */
	struct thread_wait wait; /* on a futex by default, if it is asleep */
	bool wakes;		 /* between any two rounds */
	uint32_t asleep_s;	 /* since it last ran, at the last round; unknown by default */
	uint32_t sends;		 /* bytes a round */
	bool is_driver;
	struct variable variable;
	const char *coroutine; /* the stack of a task that its event loop waits for */

	/* Of the main thread, up to one with no type. */
	struct sketched_exception {
		const char *type, *traceback, *message;
		enum exception_kind kind;
	} exceptions[2];
	const char *logs[EXCERPT_LOGS_MAX]; /* their text; the same text is the same file */

	/* A second thread, whose ID is the process's plus one. */
	const char *second_stack;
	struct thread_wait second_wait;

	const struct gpu_state *gpu;
	bool gpu_changes; /* @gpu has one state for each round */
	const struct gpu_trace *gpu_trace;
	const struct gpu_progress *progress;
	const struct recorder *recorder;
	uint32_t finishes; /* operations a round, on top of those in @recorder */
};

static inline uint32_t sketch_pid(uint32_t rank)
{
	return 1000 + 10 * rank;
}

/** A job on host 0, which has all its ranks and was fully scanned. */
struct capture *sketch_job(uint32_t world_size);

/** Add a host that holds @rank and never answered. */
void sketch_silent_host(struct capture *capture, uint32_t rank);

void sketch_process(struct capture *capture, struct sketched process);

/** A recorder with 100 earlier gaps of up to @gap_s, and its last operation @pause_s before the
 * end. */
struct recorder *sketch_recorder(struct capture *capture, double pause_s, double gap_s);

/** Add a Gloo group, in which @finished collectives have finished. The next call may move it. */
struct comm_group *sketch_group(struct capture *capture, struct recorder *recorder,
				const char *name, uint64_t finished);

/** Issue the next collective of @group. */
struct operation *sketch_issue(struct capture *capture, struct recorder *recorder,
			       struct comm_group *group, const char *name);

struct verdict *sketch_judge(const struct capture *capture);

/** The culprits, as in "0-2,5". */
const char *sketch_culprits(struct verdict *verdict);
