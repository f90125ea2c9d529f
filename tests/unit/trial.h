/* SPDX-License-Identifier: MIT */
/* One sketched job and its verdict at a time, and the ranks that such jobs are made of. */
#pragma once

#include "tests/unit/sketch.h"

#define WAITING IN_TORCH("all_reduce") "train@train.py:20"
#define RECEIVING IN_TORCH("recv") "pull@train.py:8"
#define READING "read@libc.so.6 load@data.py:7 train@train.py:18"

static struct capture *job;
static struct verdict *verdict;

static inline int clean_up(void **state _unused_)
{
	verdict_destroy(take_ptr(verdict));
	capture_destroy(take_ptr(job));
	return 0;
}

/* A recorder of a job that paused 47 s ago, with @operation (or NULL) unfinished in its world. */
static inline struct recorder *paused_in(const char *operation)
{
	struct recorder *recorder = sketch_recorder(job, 47, 0.9);
	struct comm_group *world = sketch_group(job, recorder, "0", 10);

	if (operation)
		sketch_issue(job, recorder, world, operation);
	return recorder;
}

static inline void add(struct sketched process)
{
	sketch_process(job, process);
}

/* Ranks 0 to @count - 1 of a job of four wait in all_reduce. */
static inline void start_with_waiters(uint32_t count)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < count; rank++)
		add((struct sketched){
			.rank = rank, .stack = WAITING, .recorder = paused_in("all_reduce") });
}

static inline void expect(enum verdict_status status, const char *cause, const char *culprits)
{
	verdict = sketch_judge(job);
	assert_string_equal(verdict_status_name(verdict->status), verdict_status_name(status));
	assert_string_equal(cause_name(verdict->cause), cause);
	assert_string_equal(sketch_culprits(verdict), culprits);
}

static inline void add_receiver(uint32_t rank, uint32_t source, bool wakes)
{
	add((struct sketched){ .rank = rank,
			       .stack = RECEIVING,
			       .variable = { .name = "src", .integer = source, .frame = 1 },
			       .wakes = wakes,
			       .recorder = paused_in(NULL) });
}

static inline void add_spinner(uint32_t rank, const char *stack)
{
	add((struct sketched){ .rank = rank, .stack = stack, .state = THREAD_RUNNING });
}

static inline struct recorder *paused_in_transfer(enum operation_kind kind, uint32_t peer)
{
	struct recorder *recorder = paused_in(kind == OPERATION_SEND ? "send" : "recv");

	recorder->groups->last_issued--;
	recorder->groups->pending->kind = kind;
	recorder->groups->pending->peer = peer;
	return recorder;
}

/** A row for the table of tests. */
#define CASE(name) cmocka_unit_test_teardown(name, clean_up)
