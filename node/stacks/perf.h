/* SPDX-License-Identifier: MIT */
/* Perf events on one thread: the way to its registers while it is on a CPU, and watchpoints. */
#pragma once

#include "node/stacks/host_walk.h"

#define PERF_STACK_BYTES 64000 /* a sample's size must fit 16 bits */

/** A sample that the kernel copies out itself. Start with PERF_SHOT_INIT. */
struct perf_shot {
	int fd;
	void *ring;
};

#define PERF_SHOT_INIT ((struct perf_shot){ .fd = -1 })

/**
 * Have the BPF program @program_fd run once in @tid, when it has next run for a moment.
 *
 * Return: a descriptor, whose closing calls that off; or a negative errno.
 */
int perf_run_program(uint32_t tid, int program_fd);

/**
 * Opening the first event on a host waits for several milliseconds, and so does the next one after
 * a second with none. Return: an idle event that prevents that, or a negative errno.
 */
int perf_keep_ready(void);

/**
 * Ask for @tid's registers and stack, which needs no privileges on most hosts. Unless @program_fd
 * is negative, that BPF program runs at the same instant.
 */
int perf_shot_init(struct perf_shot *shot, uint32_t tid, int program_fd);
void perf_shot_deinit(struct perf_shot *shot);

/** Wait up to @timeout_ms for the sample. @ret_copy points into @shot. */
bool perf_shot_take(struct perf_shot *shot, int timeout_ms, struct native_cursor *ret_registers,
		    struct stack_copy *ret_copy);

/** True if the thread has hardly been on a CPU since @shot was asked for. */
bool perf_shot_awaits_turn(const struct perf_shot *shot);

/**
 * Note whether @tid writes to the word at @address. The first write costs it one debug exception,
 * which sends no signal and ends the watchpoint.
 *
 * Return: a descriptor, or a negative errno.
 */
int perf_watch_word(uint32_t tid, uint64_t address);

/** False if the word has been written to, or if @fd is an errno. */
bool perf_word_is_unwritten(int fd);
