/* SPDX-License-Identifier: MIT */
/* From what a job's logs say to a capture, which is judged as one of a live job is. */
#pragma once

#include "coordinator/logs/attempt.h"

/** The last attempt of a job, as its logs show it. */
struct logged_job {
	struct log_events *events;
	struct logged_ranks ranks;
	struct attempt attempt;
};

/** Return: false if no line tells of a timeout, a stall or a failure, and there is no stack. */
bool log_capture_prepare(struct log_events *events, struct logged_job *ret);

/**
 * Hold the dump of @rank against its lines in @job, which is a struct logged_job.
 * Return: 1 if the lines are of a later run, -1 if the dump is, or else 0.
 */
int log_capture_compare(const void *job, uint32_t rank, const struct recorder *dump);

/**
 * Add @job to @capture, whose processes so far are the ranks that left dumps, in ascending order.
 * Those keep their recorders.
 *
 * Return: 0 or -ENOMEM.
 */
int log_capture_fill(struct logged_job *job, struct capture *capture);
