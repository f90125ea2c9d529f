// SPDX-License-Identifier: MIT
#include "node/agent/workers/host_scan.h"

struct host_scan {
	struct pool *pool;
	host_scan_callback callback;
	void *context;
	uv_timer_t *timer; /* active while the scan runs */
	struct task task;
	struct worker *worker;
	int64_t deadline_ns;
	uint32_t passed_over[PASSED_OVER_MAX]; /* our own first, then those of the pool */
	uint32_t own_count;
	struct host_gpus gpus;
};

static void finish(struct host_scan *scan, const union message_body *result,
		   const struct error *err)
{
	if (scan->worker)
		worker_release(take_ptr(scan->worker));
	uv_timer_stop(scan->timer);
	scan->callback(scan->context, result, err);
}

static void on_reply(void *context, enum reply_kind kind, const void *bytes, size_t size)
{
	static const struct codec_type *const results[] = {
		[TASK_JOBS] = &hello_codec,
		[TASK_SELECT] = &selection_codec,
		[TASK_CHECK] = &checks_codec,
	};
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct host_scan *scan = context;
	const struct codec_type *type =
		kind == REPLY_RESULT ? results[scan->task.kind] : &failure_codec;
	struct error err = { 0 };
	union message_body body;

	scan->worker = NULL;
	if (kind == REPLY_DIED) {
		error_say(&err, -EIO, "the agent's worker died while looking over the host");
	} else if (!codec_decode(type, bytes, size, &arena, &err, &body) && kind == REPLY_FAILURE) {
		failure_to_error(&body.failure, &err);
		scan->gpus = body.failure.gpus;
	}
	finish(scan, err.code ? NULL : &body, &err);
}

static void attempt(struct host_scan *scan)
{
	scan->task.pids = scan->passed_over;
	scan->task.pid_count = scan->own_count +
			       pool_blocked_pids(scan->pool, scan->passed_over + scan->own_count);
	scan->worker = pool_start(scan->pool, &scan->task, on_reply, scan);
}

static void on_tick(uv_timer_t *timer)
{
	struct host_scan *scan = timer->data;
	struct worker *worker = scan->worker;
	struct error err = { 0 };

	if (clock_monotonic_ns() >= scan->deadline_ns) {
		error_say(&err, -ETIMEDOUT, "%s",
			  worker ? "looking over the host's processes did not finish in time"
				 : "the agent has no worker left: all are blocked");
		error_remedy(&err, "try a longer --timeout, and look for a dead mount");
		finish(scan, NULL, &err);
		return;
	}
	if (worker && worker_stalled_ns(worker) >= POOL_STALL_NS && worker_reading(worker) &&
	    scan->own_count < PASSED_OVER_MAX - WORKERS_MAX && pool_has_spare(scan->pool)) {
		scan->passed_over[scan->own_count++] = worker_reading(worker);
		worker_release(take_ptr(scan->worker));
	}
	if (!scan->worker)
		attempt(scan);
}

void host_scan_start(struct host_scan *scan, const struct task *task, int64_t deadline_ns,
		     bool remember)
{
	scan->task = *task;
	scan->gpus = (struct host_gpus){ 0 };
	scan->deadline_ns = deadline_ns;
	scan->own_count = remember ? scan->own_count : 0;
	uv_timer_start(scan->timer, on_tick, POOL_TICK_MS, POOL_TICK_MS);
	attempt(scan);
}

struct host_gpus host_scan_gpus(const struct host_scan *scan)
{
	return scan->gpus;
}

bool host_scan_is_running(const struct host_scan *scan)
{
	return uv_is_active((const uv_handle_t *)scan->timer);
}

int host_scan_create(struct pool *pool, host_scan_callback callback, void *context,
		     struct host_scan **ret)
{
	_cleanup_(freep) struct host_scan *scan = calloc(1, sizeof(*scan));

	if (!scan || !(scan->timer = loop_timer_create(pool_loop(pool), scan)))
		return -ENOMEM;
	scan->pool = pool;
	scan->callback = callback;
	scan->context = context;
	*ret = take_ptr(scan);
	return 0;
}

void host_scan_close(struct host_scan *scan)
{
	if (!scan)
		return;
	if (scan->worker)
		worker_release(scan->worker);
	loop_handle_close(scan->timer);
	free(scan);
}
