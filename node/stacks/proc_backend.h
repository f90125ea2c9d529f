/* SPDX-License-Identifier: MIT */
/* Reading stacks without BPF: /proc/PID/task/TID/syscall, or a perf sample of a running thread. */
#pragma once

#include "node/stacks/perf.h"

#define PROC_SHOTS_MAX 32

/** For one sample of one process. Start with zeros. */
struct proc_backend {
	struct {
		uint32_t tid; /* 0 if the slot is free */
		struct perf_shot shot;
	} early[PROC_SHOTS_MAX];
	int perf_failure; /* why a running thread could not be sampled, or 0 */
};

/**
 * Ask now for a sample of @tid, which is running and will be read soon. With more spinners than
 * cores, each would otherwise be waited for in turn.
 */
void proc_backend_expect(struct proc_backend *backend, uint32_t tid);
void proc_backend_deinit(struct proc_backend *backend);

/** One try at a thread that sleeps. Return: 0, or a negative errno if it does not. */
int proc_backend_read_resting(const struct trace_order *order, struct trace *ret);

/** Return: 0, -ESRCH if the thread has gone, or -EPERM. */
int proc_backend_read(struct proc_backend *backend, const struct trace_order *order,
		      struct trace *ret);
