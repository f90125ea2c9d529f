/* SPDX-License-Identifier: MIT */
/* One sample of a job's processes on this host, as a capture of its own. No hub takes part. */
#pragma once

#include "node/agent/workers/pool.h"

struct local_capture;

struct local_capture_order {
	struct job job;
	const char *host_name;
	int64_t clock_offset_ns;
	enum backend backend;
	bool omits_job_text;
};

/** @capture is NULL if the job could not be found. The callback must call local_capture_close(). */
typedef void (*local_capture_callback)(void *context, const struct capture *capture);

/** What @order points to must outlive it. The callback comes on a later turn of the loop. */
int local_capture_create(struct pool *pool, const struct local_capture_order *order,
			 local_capture_callback callback, void *context,
			 struct local_capture **ret);
void local_capture_close(struct local_capture *local);
