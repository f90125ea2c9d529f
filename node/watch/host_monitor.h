/* SPDX-License-Identifier: MIT */
/*
 * Watches this host's jobs: finds their ranks, checks their progress each second, and waits for
 * their probes and logs. Any of that can block for ever, so it runs in a worker of its own.
 */
#pragma once

#include "node/discover/discover.h"
#include "node/watch/job_monitor.h"
#include "protocol/alarm.h"

/** Watch, and call @raise for each alarm. It returns only if it cannot start. */
int host_monitor_run(const struct watch_order *order, const struct discover_options *options,
		     void (*raise)(void *context, const struct alarm *alarm), void *context);
