/* SPDX-License-Identifier: MIT */
/*
 * The stand-in for NCCL's side of the profiler interface. It makes the calls that the real one
 * does, in their order, for a ring through the network. With no plugin, all of these do nothing.
 *
 * STANDIN_PROFILER_VERSION is the newest version of the interface that it knows: 4, 5 or 6.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct profiled;
struct profiled_task;

/** The plugin is loaded with the first communicator, and unloaded with the last. */
struct profiled *standin_profiler_open(uint64_t hash, int size, int rank);
void standin_profiler_close(struct profiled *communicator);

/** What this rank sends in operations that it enqueues from now on never arrives. */
void standin_profiler_cut(struct profiled *communicator);

/** On the thread of the call. @peer is negative for a collective. */
struct profiled_task *standin_profiler_enqueue(struct profiled *communicator, const char *function,
					       size_t elements, int peer);

/* On another thread, as the device begins and ends it. */
void standin_profiler_begin(struct profiled_task *task);
void standin_profiler_end(struct profiled_task *task);

/** What NCCL does for another process on its host, whose handles mean nothing here. */
void standin_profiler_proxy_for(void *context, void *parent);

/** For benchmarks: all that a plugin sees of @count collectives. */
void standin_repeat_collective(uint32_t count);
