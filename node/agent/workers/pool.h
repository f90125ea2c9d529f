/* SPDX-License-Identifier: MIT */
/*
 * The agent's workers, as its event loop sees them.
 *
 * A task goes to the idle worker that has sampled most, whose rules and symbols are loaded. So one
 * worker does everything until it blocks, or until two requests overlap.
 */
#pragma once

#include "base/clock.h"
#include "base/loop.h"
#include "node/agent/workers/spawner.h"

#define POOL_TICK_MS 50			/* how often to ask worker_stalled_ns() */
#define POOL_STALL_NS (250 * NS_PER_MS) /* a worker that has not run for so long is blocked */

struct pool;
struct worker;

/** From REPLY_RESULT on, the task is over, and the worker must not be used any more. */
typedef void (*pool_callback)(void *context, enum reply_kind kind, const void *bytes, size_t size);

/** Starts a first worker. @spawner must outlive the pool. */
int pool_create(uv_loop_t *loop, struct spawner *spawner, struct pool **ret);
void pool_close(struct pool *pool);

uv_loop_t *pool_loop(const struct pool *pool);

/** Give @task to a worker. Return: the worker, or NULL if none can be had now. */
struct worker *pool_start(struct pool *pool, const struct task *task, pool_callback callback,
			  void *context);

/** True while few enough workers are stuck to risk another on a read that can block. */
bool pool_has_spare(const struct pool *pool);

/** List the processes that workers are blocked on, with room for WORKERS_MAX. Return: how many. */
uint32_t pool_blocked_pids(const struct pool *pool, uint32_t *ret);

/** For how long neither the worker nor a child of it has run. Slow is not stalled. */
int64_t worker_stalled_ns(struct worker *worker);

/** True once the worker has started on its first task. */
bool worker_has_begun(const struct worker *worker);

/** The process that the worker is reading, or 0. */
uint32_t worker_reading(const struct worker *worker);

/** Lose interest in the task; no callback follows. The worker is killed if it does not finish. */
void worker_release(struct worker *worker);
