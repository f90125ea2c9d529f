/* SPDX-License-Identifier: MIT */
/*
 * Watches one job. Alarms from its hosts only say when to take a snapshot: what is an incident is
 * decided by the same analysis as in `hangdx snapshot`.
 */
#pragma once

#include "coordinator/analysis/rank_position.h"
#include "coordinator/watch/leftovers.h"
#include "coordinator/watch/watch_context.h"

struct job_watch;

int job_watch_create(struct watch_context *shared, const struct job *job, struct job_watch **ret);

/** Cancel its snapshots. */
void job_watch_stop(struct job_watch *watch);

/** Do not call it while the job's timeout captures are being merged. */
void job_watch_close(struct job_watch *watch);

const struct job *job_watch_job(const struct job_watch *watch);

/** Take up an incident that an earlier run left open. @position is that of its capture. */
void job_watch_resume(struct job_watch *watch, const struct history_entry *incident,
		      const struct last_sight *sight);

/** Give @patience the pauses that the job has recovered from. They change with the next look. */
void job_watch_fill_pauses(struct job_watch *watch, struct patience *patience);

/** If it is waiting for more timeout captures, merge those that have come. */
void job_watch_merge_now(struct job_watch *watch);

/** Return: true for the first news of a timeout, of which the job's other hosts must be told. */
bool job_watch_take_alarm(struct job_watch *watch, const struct alarm *alarm);

/** Keep a copy of a timeout capture that has just come, to merge it if the history is too slow. */
void job_watch_keep_timeout_capture(struct job_watch *watch,
				    const struct stored_timeout_capture *record);

/** Merge those copies now. */
void job_watch_merge_kept(struct job_watch *watch);

/** True if the job has ended, and all that is left to do waits for the history. */
bool job_watch_needs_only_disk(const struct job_watch *watch);

/** Note a timeout capture that has been stored. */
void job_watch_take_timeout_capture(struct job_watch *watch,
				    const struct timeout_capture *timeout_capture);

/** Do what is due. Call it several times a second. Return: false when it can be closed. */
bool job_watch_advance(struct job_watch *watch);
