/* SPDX-License-Identifier: MIT */
/*
 * libuv handles that live on the heap by themselves. libuv needs a handle until a later turn of the
 * loop has closed it; this way its owner can be freed at once.
 */
#pragma once

#include <uv.h>

#include "base/error.h"

/** Close a handle that came from malloc(), and free it afterwards. Accepts NULL. */
void loop_handle_close(void *handle);

/** A stopped timer whose `data` is @data, or NULL. Close it with loop_handle_close(). */
uv_timer_t *loop_timer_create(uv_loop_t *loop, void *data);

/** Call @callback once, when CLOCK_MONOTONIC has reached @due_ns. */
void loop_timer_start_at(uv_timer_t *timer, uv_timer_cb callback, int64_t due_ns);

/** Also ignores SIGPIPE, which libuv leaves to its user. */
int loop_init(uv_loop_t *loop, struct error *err);

/** Finish closing the handles, all of which must have been closed, and release the loop. */
void loop_deinit(uv_loop_t *loop);

/** Run until uv_stop(), SIGINT or SIGTERM. Return: the signal, or 0. */
int loop_run_until_signal(uv_loop_t *loop);

/** Raise the limit on open descriptors as far as is allowed. Return: the limit. */
uint64_t loop_raise_descriptor_limit(void);

/** Ignore the signals with which schedulers warn all of a job's processes that its time is short.
 */
void loop_ignore_warning_signals(void);
