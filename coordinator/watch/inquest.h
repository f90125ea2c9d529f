/* SPDX-License-Identifier: MIT */
/* Makes one incident of the testimonies that a job's hosts gave around a timeout. */
#pragma once

#include "coordinator/watch/incident.h"

#define INQUEST_SPAN_NS (60 * NS_PER_S) /* timeouts that are closer than this are one */

/**
 * Hear the stored testimonies about @job from around @time_ns. They join @current, or an earlier
 * incident, if it is of that time. If not, they open a new one, as @current if that is free.
 *
 * It may be held again when more have come. Return: false if it has to be, after a failure.
 */
bool inquest_hold(struct office *office, const struct job *job, int64_t time_ns,
		  struct incident *current);
