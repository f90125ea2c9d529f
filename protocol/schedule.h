/* SPDX-License-Identifier: MIT */
/*
 * When the rounds of a capture are taken. The first intervals are short, so that a job that is
 * moving is seen to move at once, and the last round falls on the very end of the window. However
 * few the rounds, the second comes within 100 ms, since two can settle an old stall.
 */
#pragma once

#include "protocol/codec.h"

struct schedule {
	int64_t start_ns;    /* on the hub's wall clock; 0 for at once */
	int64_t duration_ns; /* from the first round to the last; 0 for a single round */
	int64_t interval_ns; /* the longest; the first three are an eighth, a quarter and a half */
	int64_t timeout_ns;  /* the deadline is this long after the end of the window */
};

extern const struct codec_type schedule_codec;

/** The schedule for a job of @rank_count, to start at once. The two times are within reason. */
struct schedule schedule_for(int64_t duration_ns, int64_t timeout_ns, uint32_t rank_count);

/** @schedule with only its first and its last round. */
struct schedule schedule_of_two_rounds(struct schedule schedule);

/** True if the times are within reason and give at most PROCESS_SAMPLES_MAX rounds. */
bool schedule_is_valid(const struct schedule *schedule);

uint32_t schedule_round_count(const struct schedule *schedule);

/** How long after the start @round is due. */
int64_t schedule_offset_ns(const struct schedule *schedule, uint32_t round);
