/* SPDX-License-Identifier: MIT */
/*
 * The profiler plugin that the job would have had without hangdx. NCCL loads only one, so this one
 * gets its events from ours: those that it asked for, in its own version, with its own handles.
 */
#pragma once

#include "node/inject/library/operations.h"

/** True once such a plugin is loaded. From then on, all events must go through these functions. */
extern bool next_is_loaded;

/** Load it if that has not been tried, and tell it of a communicator. Return: NCCL's context. */
union handle next_open(union handle context, const struct profiler_setup *setup);
void next_close(union handle context);

/** Give @event, which NCCL has made for @version, to both plugins. Return: NCCL's handle. */
union handle next_start(union handle context, int version, const struct profiler_event *event);
void next_note(union handle handle, int state, void *arguments);
void next_stop(union handle handle);
