/* SPDX-License-Identifier: MIT */
/*
 * Logs keep the lines of earlier runs, and of the attempts before a restart. Those must not be
 * compared with the last: a rank would seem to be far behind, or to have crashed.
 *
 * Attempts are told apart by torchrun's folders and messages, by times, and by what one process
 * cannot have written twice. Of several slurm-N files, only the last job's are read.
 */
#pragma once

#include "coordinator/logs/logged_ranks.h"

#define RANK_EVENTS_MAX 64 /* over all files; the latest are kept */
/* A guess at how many operations a host queues behind one that is stuck, if it does not say. */
#define QUEUED_MAX 64

struct attempt {
	int64_t latest_ns; /* of the events that are kept, or 0 */
	bool has_earlier;  /* trouble, which is left out */
	bool goes_on;	   /* the log does, after the launcher's last word */
	bool is_restarted; /* after those, with no trouble since */
};

/** Drop the files of other Slurm jobs, and much older ones. Return: true if one had trouble. */
bool attempt_drop_other_jobs(struct log_events *events);

/** Keep in @ranks only the events of the last attempt that has any, each timeout once. */
struct attempt attempt_keep_last(const struct log_events *events, struct logged_ranks *ranks);
