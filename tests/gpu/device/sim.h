/* SPDX-License-Identifier: MIT */
/*
 * What the simulated driver offers to the other simulated libraries, in place of NVIDIA's private
 * interfaces: what a kernel is, how a profiler hears of one, and how a host waits.
 *
 * One thread plays the device. It gives each kernel at the head of a stream one step after another,
 * until that kernel has finished. A step never blocks, so streams do not hold each other up.
 */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

#define SIM_DEVICES_MAX 8
#define SIM_FIRST_BUS 0x10 /* the host's device N is at 0000:1N:00.0 */

/* A step returns one of these, or in how many nanoseconds another step is worth taking. */
#define SIM_FINISHED 0
#define SIM_BLOCKED TIME_MAX_NS /* until other work on this device finishes */

#define SIM_POLL_MIN_NS (100 * NS_PER_US)
#define SIM_POLL_MAX_NS (4 * NS_PER_MS)

/** One run of a kernel. */
struct sim_launch {
	CUfunction function;
	uint64_t argument; /* the first 8 bytes of its first parameter */
	void *buffer;	   /* a copy of its parameters, if they were passed as one buffer */
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t correlation; /* of the call that launched it */
	uint32_t stream;
	uint32_t graph;	     /* or 0 */
	uint64_t step_count; /* those before this one */
	int64_t start_ns;    /* since the epoch */
	uint64_t tag;	     /* the subscriber's own */
};

/** A kernel. Without @step, it takes no parameter and no time. */
struct CUfunc_st {
	const char *name;
	int64_t (*step)(const struct sim_launch *launch);
};

/** The step of a kernel that takes as many nanoseconds as its first parameter says. */
int64_t sim_take_time(const struct sim_launch *launch);

enum sim_call {
	SIM_CALL_LAUNCH,
	SIM_CALL_LAUNCH_EX,
	SIM_CALL_GRAPH_LAUNCH,
};

/** What CUPTI needs from the driver. Each may be NULL. */
struct sim_subscriber {
	/* On the thread of the call. A launch into a capture queues nothing. */
	void (*entering)(enum sim_call call, uint32_t correlation);
	void (*queued)(struct sim_launch *launch);
	void (*leaving)(enum sim_call call, uint32_t correlation, const char *name);
	void (*stream_synchronized)(CUstream stream);
	void (*context_synchronized)(void);
	/* On the device's thread. */
	void (*finished)(const struct sim_launch *launch, int64_t end_ns);
	void (*idle)(void);
};

void sim_subscribe(const struct sim_subscriber *subscriber);

/** The longer something has taken, the less often it is looked at. */
static inline int64_t sim_poll_interval_ns(int64_t waited_ns)
{
	return MIN(MAX(waited_ns / 8, SIM_POLL_MIN_NS), SIM_POLL_MAX_NS);
}

static inline bool sim_is_set(const char *variable)
{
	return *(getenv(variable) ?: "") == '1';
}

/* Inline, so that a stack shows the wait in the library that waits. */
static inline void sim_pause(int64_t *since_ns)
{
	static _Atomic int spins = -1;

	if (spins < 0)
		spins = sim_is_set("SIM_SPIN");
	if (spins) {
		sched_yield();
		return;
	}

	int64_t now_ns = clock_monotonic_ns();

	*since_ns = *since_ns ?: now_ns;
	nanosleep(&(struct timespec){ .tv_nsec = sim_poll_interval_ns(now_ns - *since_ns) }, NULL);
}

/** A host's wait, with no limit. With SIM_SPIN=1 it spins, as a real one does by default. */
#define sim_wait_until(condition)                         \
	do {                                              \
		for (int64_t since_ns = 0; !(condition);) \
			sim_pause(&since_ns);             \
	} while (0)

/** Zeroed memory for the simulation's own state, without which it cannot go on. */
static inline void *sim_allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

/** The thread takes no signal, since the job's signals must go to the job's threads. */
static inline pthread_t sim_start_thread(const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, argument))
		abort();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(thread, name);
	return thread;
}
