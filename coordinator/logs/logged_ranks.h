/* SPDX-License-Identifier: MIT */
/*
 * From the writers of a job's logs to its ranks, each with the events of the last attempt.
 *
 * A rank comes from PyTorch's own "[rank3]:", or from a launcher's number that agrees with those.
 * Saved stacks get theirs from a heading, a process ID that a log gives, or their files' names; and
 * else are numbered by process ID.
 */
#pragma once

#include "coordinator/logs/events.h"

struct logged_rank {
	struct log_event **events;	 /* in the order of their lines */
	const struct log_writer *writer; /* that has its last lines, or NULL */
	const char *host;		 /* or NULL */
	uint32_t event_count;
	uint32_t rank; /* RANKS_MAX for the events that name none */
	uint32_t pid;
};

struct logged_ranks {
	struct logged_rank *ranks; /* ascending */
	uint32_t count;
	uint32_t world_size; /* as far as the logs show it */
	bool has_tags;	     /* of PyTorch's */
	bool has_unranked_stacks;
	bool has_group_ranks;	 /* some are known only by their rank within a group */
	bool are_stacks_counted; /* nothing gave their ranks, so they are numbered in order */
};

/** With @events's arena, which shows a failure. Events of all attempts are listed. */
void logged_ranks_find(struct log_events *events, struct logged_ranks *ret);

#define for_each_event(event, rank) for_each_item(event, (rank)->events, (rank)->event_count)

/** The last event of @kind, or NULL. */
const struct log_event *logged_rank_find(const struct logged_rank *rank, enum log_event_kind kind);
const struct log_event *logged_rank_find_line(const struct logged_rank *rank,
					      enum watchdog_kind kind);

/** Its first timeout, or NULL. */
const struct log_event *logged_rank_timeout(const struct logged_rank *rank);
