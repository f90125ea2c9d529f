// SPDX-License-Identifier: MIT
/*
 * The NCCL profiler plugin. NCCL takes the newest version that it knows.
 *
 * It needs NCCL's kernel-channel events: the others never show that a GPU has begun or finished.
 * The source of 2.27.3 to 2.30.7, under src/, shows what they cost a healthy job.
 *
 * In 2.27, the events of many transfers in one launch can overflow a connection that they share,
 * which ends the proxy thread (transport/profiler.cc; ncclProxyOpToArgs in proxy.cc).
 *
 * Up to 2.30, NCCL ignores a failure to set them up, and then crashes (ncclProfilerNeedsProxy in
 * plugin/profiler.cc). Each proxy thread spins while an operation is unfinished
 * (ncclProxyProgress). In a graph, every kernel of NCCL's waits for a host callback at each replay
 * (ncclLaunchPrepare in enqueue.cc). The count that RAS reports includes replays
 * (ncclProfilerStartTaskEvents).
 *
 * NCCL reports no start for a communicator of one rank or for copy-engine collectives, and a
 * graph's collective only once the replay reaches it. A link whose sender goes through another
 * GPU's adapter (PXN) is not seen.
 */
#include "node/inject/library/next.h"

static union handle as_handle(void *pointer)
{
	return (union handle){ .pointer = pointer };
}

static int open_communicator(void **context, const struct profiler_setup *setup)
{
	*context = next_open(operations_open(setup), setup).pointer;
	return 0;
}

static int init_v4(void **context, int *mask, const char *name, uint64_t hash, int node_count,
		   int size, int rank, profiler_logger *log)
{
	return open_communicator(context, &(struct profiler_setup){ 4, mask, name, hash, node_count,
								    size, rank, log });
}

static int init_v5(void **context, uint64_t hash, int *mask, const char *name, int node_count,
		   int size, int rank, profiler_logger *log)
{
	return open_communicator(context, &(struct profiler_setup){ 5, mask, name, hash, node_count,
								    size, rank, log });
}

static int init_v6(void **context, uint64_t hash, int *mask, const char *name, int node_count,
		   int size, int rank, profiler_logger *log)
{
	return open_communicator(context, &(struct profiler_setup){ 6, mask, name, hash, node_count,
								    size, rank, log });
}

static void *start_event(void *context, int version, uint64_t type, struct profiler_event *event)
{
	if (shared_load(next_is_loaded))
		return next_start(as_handle(context), version, event).pointer;
	return operations_start(as_handle(context), as_handle(event->parent), type, event).pointer;
}

static int start_v4(void *context, void **handle, struct profiler_event *event)
{
	*handle = start_event(context, 4, *(const uint8_t *)event, event);
	return 0;
}

/* Version 6 only adds types of events. */
static int start_v5(void *context, void **handle, struct profiler_event *event)
{
	*handle = start_event(context, 5, event->type, event);
	return 0;
}

static int stop(void *handle)
{
	if (shared_load(next_is_loaded))
		next_stop(as_handle(handle));
	else
		operations_stop(as_handle(handle));
	return 0;
}

static int note(void *handle, int state, void *arguments)
{
	if (shared_load(next_is_loaded))
		next_note(as_handle(handle), state, arguments);
	else
		operations_note(as_handle(handle), state);
	return 0;
}

static int finalize(void *context)
{
	if (shared_load(next_is_loaded))
		next_close(as_handle(context));
	operations_close(as_handle(context));
	return 0;
}

EXPORTED const struct profiler ncclProfiler_v4 = { "hangdx", { .init_v4 = init_v4 },
						   start_v4, stop,
						   note,     finalize };
EXPORTED const struct profiler ncclProfiler_v5 = { "hangdx", { .init = init_v5 },
						   start_v5, stop,
						   note,     finalize };
EXPORTED const struct profiler ncclProfiler_v6 = { "hangdx", { .init = init_v6 },
						   start_v5, stop,
						   note,     finalize };
