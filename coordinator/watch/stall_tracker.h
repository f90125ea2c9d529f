/* SPDX-License-Identifier: MIT */
/*
 * What a watch remembers of one job from look to look, and what it does about each verdict. Whether
 * a stall is a hang is the analysis's decision. This tells the same stall from a new one, and gives
 * the analysis what one capture cannot show. It does no I/O, and its times are monotonic.
 *
 * It gives how long it has seen this same stall, which is the age under MPI, and the longest stall
 * that the job has recovered from at each call site. A stall that only a periodic look has found is
 * stored if it is the job's longest so far, or once half of its patience is over.
 */
#pragma once

#include "coordinator/analysis/rank_position.h"
#include "coordinator/analysis/verdict.h"
#include "protocol/history.h"

#define STALL_REPEATS_MAX 8 /* further notifications of one stall, for other culprits or causes */
#define STALL_CONFIRM_NS (5 * NS_PER_S)
#define STALL_NO_LOOK INT64_MAX

struct stall {
	struct rank_position position; /* none while no stall is known */
	uint64_t site;
	int64_t began_ns;
	int64_t first_seen_ns;
	int64_t last_seen_ns;
	int64_t worked_ns; /* when a look last saw its culprits at work, or 0 */
	int64_t moved_ns;  /* when an agent first said so, unless a later look has been taken */
	bool is_in_doubt;  /* the last verdict was void */
	bool was_moving;   /* at the last look */

	/* Hashes of culprits and a cause. */
	uint64_t unconfirmed;
	uint64_t replaced[STALL_REPEATS_MAX];
	uint32_t replaced_count;
};

/** Start with zeros. */
struct stall_tracker {
	struct stall stall;
	int64_t asked_ns;
	int64_t last_move_ns;
	bool has_alarm;
	bool had_alarm; /* when the look began, or an earlier one that gave no verdict */
	struct earlier_pause pauses[EARLIER_PAUSES_MAX];
	uint32_t pause_count;
};

/** What to do, in this order. */
struct stall_decision {
	enum incident_state closing; /* for the open incident; INCIDENT_NONE leaves it open */
	bool should_store;	     /* in the open incident, or else in a new one */
	bool should_notify;
	bool may_have_changed; /* an alarm that came during the look may be about something new */
	int64_t wait_ns;       /* until the next look; or STALL_NO_LOOK */
};

/** An agent has said that the job has stalled. */
void stall_tracker_note_alarm(struct stall_tracker *tracker);

/** An agent has said that it moves again. Return: true if a stall is known. */
bool stall_tracker_note_move(struct stall_tracker *tracker, int64_t now_ns);

/** Take up a stall that was not found by a look, unless one is known. */
void stall_tracker_adopt(struct stall_tracker *tracker, const struct rank_position *position);

/** True if a stall is known, or an alarm has had no verdict yet. */
bool stall_tracker_has_news(const struct stall_tracker *tracker);

/** The job has ended. */
void stall_tracker_forget(struct stall_tracker *tracker);

/** Note that a look begins. Return: what is known of the stall, for its query. */
struct patience stall_tracker_begin_look(struct stall_tracker *tracker, int64_t now_ns);

/** Take the result of that look. @open is the job's open incident, or NULL. */
struct stall_decision stall_tracker_decide(struct stall_tracker *tracker,
					   const struct history_entry *open,
					   const struct capture *capture,
					   const struct verdict *verdict, int64_t now_ns);
