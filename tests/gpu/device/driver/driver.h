/* SPDX-License-Identifier: MIT */
/*
 * The inside of the simulated libcuda.so.1.
 *
 * All that a stream can hold is a `struct work`. A call describes the work and submits it. The
 * stream then queues it for the device or, during a capture, adds it to a graph. A graph's launch
 * queues copies of its nodes, so work takes hold of what it needs only when it is queued.
 *
 * No call of the API makes another, since hangdx's probes would count both.
 */
#pragma once

#include "tests/gpu/device/sim.h"

#pragma GCC visibility push(hidden)

struct work;

struct work_type {
	/** As it is queued, with driver_lock held. May be NULL. */
	void (*queued)(struct work *work);
	/** On the device's thread, with no lock held. It returns as a kernel's step does. */
	int64_t (*step)(struct work *work);
};

struct work {
	const struct work_type *type;
	union {
		struct sim_launch launch;
		struct {
			CUevent event;
			struct recording *recording;
		};
		struct {
			void *to;
			const void *from; /* or NULL, to fill with @value */
			size_t size;
			unsigned char value;
			bool is_staged; /* @from is a copy, which the work owns */
		};
		struct {
			CUhostFn function;
			void *argument;
		};
		struct replay *replay;
	};
	struct work *prev, *next;
};

/** A place in a capture: what comes after it depends on @node, which counts from 1; 0 is none. */
struct capture_point {
	uint64_t capture; /* its ID, or 0 outside any */
	uint32_t node;
};

struct CUstream_st {
	uint32_t id;
	int priority;
	struct work *queue;
	_Atomic uint64_t queued_count;
	_Atomic uint64_t finished_count;
	struct capture_point point;
	CUgraphNode last_node; /* the same, as cuStreamGetCaptureInfo() last gave it */
};

/** Guards the streams' queues, events, captures and the table of memory. Never held in a wait. */
extern pthread_mutex_t driver_lock;
extern struct sim_subscriber subscriber;

static inline void unlockp(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define LOCK_DRIVER_IN_SCOPE()                                              \
	__attribute__((cleanup(unlockp), unused)) pthread_mutex_t *locked = \
		(pthread_mutex_lock(&driver_lock), &driver_lock)

/* streams.c */

/** Start the device's thread. */
void streams_start(void);

/** The stream that a handle stands for. All names of a default stream give the same one. */
CUstream stream_of(CUstream handle);

bool stream_is_capturing(CUstream handle);

/** Queue or capture a copy of @work. Blocks while the stream's queue is full. */
CUresult stream_submit(CUstream handle, const struct work *work);

/* These wait for what has been queued so far. Neither is allowed on a stream in a capture. */
CUresult stream_drain(CUstream handle);
CUresult streams_drain(void);

/** Take one step of @work, on the device's thread. */
int64_t work_step(struct work *work);

/* events.c */

extern const struct work_type record_work;

/* kernels.c */

extern const struct work_type kernel_work;

/** Tell the subscriber of a call that launches. Return: its correlation ID. */
uint32_t launch_enter(enum sim_call call);
void launch_leave(enum sim_call call, uint32_t correlation, const char *name);

/* graphs.c, all with driver_lock held */

/** True if @point lies in a capture that has not ended. */
bool capture_is_open(struct capture_point point);

CUresult capture_add(CUstream stream, const struct work *work);

/** Make @stream's later work depend on @point. A stream outside the capture thereby joins it. */
CUresult capture_depend(CUstream stream, struct capture_point point);

#pragma GCC visibility pop
