/* SPDX-License-Identifier: MIT */
/*
 * A task that looks over the whole host: listing jobs, selecting processes, or checking health.
 * When its worker blocks on some process, the scan starts again and passes that one over.
 */
#pragma once

#include "node/agent/workers/pool.h"

/** Called once for each start, with @result or else @err. It may start or close the scan. */
typedef void (*host_scan_callback)(void *context, const union message_body *result,
				   const struct error *err);

struct host_scan;

int host_scan_create(struct pool *pool, host_scan_callback callback, void *context,
		     struct host_scan **ret);
void host_scan_close(struct host_scan *scan);

/**
 * What @task points to must last until the callback, which never comes before this returns.
 *
 * With @remember, processes that blocked the scan before are passed over from the start.
 */
void host_scan_start(struct host_scan *scan, const struct task *task, int64_t deadline_ns,
		     bool remember);

/** During a callback that has no result: what the host's GPUs have logged, if that is known. */
struct host_gpus host_scan_gpus(const struct host_scan *scan);

bool host_scan_is_running(const struct host_scan *scan);
