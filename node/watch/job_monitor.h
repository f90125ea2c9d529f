/* SPDX-License-Identifier: MIT */
/*
 * Watches the progress and the logs of one job's ranks on this host, and raises alarms.
 *
 * Each second it reads every rank's count of operations from its Flight Recorder, and its main
 * thread's CPU time. If either stands still, as pause_tracker.h defines, or a rank is stopped, the
 * job gets a snapshot. With no Flight Recorder, stack_position.h takes the count's place.
 */
#pragma once

#include "node/discover/discover.h"
#include "node/watch/log_tail.h"
#include "node/watch/rank_monitor.h"
#include "protocol/alarm.h"

/** Announced in place of a PID while a log is read that no rank's timeouts depend on. */
#define HOST_MONITOR_LOGS UINT32_MAX

/** What all job monitors share. */
struct job_monitor_tools {
	struct rank_monitor_tools rank_monitor;
	struct discover_options discover; /* every read that may block is announced through it */
	void (*raise)(void *context, const struct alarm *alarm);
	void *context;
};

struct watched_rank {
	struct rank_monitor rank_monitor;
	struct log_tail *errors; /* NULL unless it uses PyTorch, and no other rank has that file */
	bool has_sought_errors;
};

struct job_monitor {
	struct job job;
	struct watched_rank *ranks;
	uint32_t rank_count;
	struct job_monitor *next;

	/* private */
	const struct job_monitor_tools *tools;
	struct arena arena;
	size_t rank_capacity;
	struct pause_tracker counter_pauses; /* of the counter */
	struct pause_tracker positions;	     /* of one rank, while there is no counter */
	bool is_stalled;		     /* by its counter */
	bool is_at_one_position;	     /* it has none, and stays at one position */
	bool has_stopped_rank;
	bool has_idle_rank;
	bool needs_log; /* for timeouts, since probes have not covered some rank */
	uint32_t age_s;
	uint32_t paused_s; /* for how long it has been worth a local capture */
	int64_t timed_out_ns;
};

/** These two raise ALARM_SEEN and ALARM_ENDED. */
int job_monitor_create(const struct job_monitor_tools *tools, const struct job *job,
		       struct job_monitor **ret);
void job_monitor_destroy(struct job_monitor *monitor);

/** Add the ranks of @selection that are new. */
void job_monitor_add_ranks(struct job_monitor *monitor, const struct selection *selection);

/** Read each rank, a second after the last reading, and drop the ranks that have gone. */
void job_monitor_check(struct job_monitor *monitor);

/** Raise ALARM_TIMEOUT, unless that has just been done. */
void job_monitor_time_out(struct job_monitor *monitor, enum history_trigger trigger,
			  enum watchdog_death death);

/** True if the monitors must not read the process @pid. */
bool job_monitor_tools_pass_over(const struct job_monitor_tools *tools, uint32_t pid);

/** True if it has moved in the past, or has a counter, and stands still now. */
bool job_monitor_has_stalled(const struct job_monitor *monitor);

bool job_monitor_has_pid(const struct job_monitor *monitor, uint32_t pid);

/** True if a rank's standard error is the file that @log follows. */
bool job_monitor_writes_to(const struct job_monitor *monitor, const struct log_tail *log);
