// SPDX-License-Identifier: MIT
#include "protocol/schedule.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/flags.h"
#include "protocol/capture.h"

#define INTERVAL_NS (500 * NS_PER_MS)
#define FIRST_INTERVAL_MAX_NS (100 * NS_PER_MS)
#define ROUNDS_MAX 64
#define ROUNDS_MIN 4
#define RANK_SAMPLES_MAX (3 << 15) /* over all rounds: a larger job gets fewer of them */
#define SHORT_INTERVALS 3
#define SPAN_MAX_NS (FLAG_DURATION_MAX_S * NS_PER_S)

/* clang-format off */
const struct codec_type schedule_codec = CODEC_TYPE(schedule,
	CODEC_INT(1, schedule, start_ns),
	CODEC_INT(2, schedule, duration_ns),
	CODEC_INT(3, schedule, interval_ns),
	CODEC_INT(4, schedule, timeout_ns));
/* clang-format on */

bool schedule_is_valid(const struct schedule *schedule)
{
	return schedule->start_ns >= 0 && schedule->duration_ns >= 0 &&
	       schedule->duration_ns <= SPAN_MAX_NS && schedule->timeout_ns >= 0 &&
	       schedule->timeout_ns <= SPAN_MAX_NS && schedule->interval_ns >= NS_PER_MS &&
	       schedule->interval_ns <= SPAN_MAX_NS << SHORT_INTERVALS &&
	       schedule->duration_ns / schedule->interval_ns <
		       PROCESS_SAMPLES_MAX - SHORT_INTERVALS - 2;
}

static int64_t unbounded_offset_ns(const struct schedule *schedule, uint32_t round)
{
	uint32_t short_ones = MIN(round, SHORT_INTERVALS);

	return (schedule->interval_ns >> SHORT_INTERVALS) * ((1 << short_ones) - 1) +
	       schedule->interval_ns * (round - short_ones);
}

uint32_t schedule_round_count(const struct schedule *schedule)
{
	/* A round that would come just before the last one says nothing new. */
	int64_t latest_ns =
		schedule->duration_ns - MIN(schedule->interval_ns / 2, schedule->duration_ns / 4);
	uint32_t last = schedule->duration_ns > 0;

	while (last && unbounded_offset_ns(schedule, last) < latest_ns)
		last++;
	return last + 1;
}

int64_t schedule_offset_ns(const struct schedule *schedule, uint32_t round)
{
	if (round + 1 >= schedule_round_count(schedule))
		return schedule->duration_ns;
	return MIN(unbounded_offset_ns(schedule, round),
		   round == 1 ? FIRST_INTERVAL_MAX_NS : INT64_MAX);
}

struct schedule schedule_for(int64_t duration_ns, int64_t timeout_ns, uint32_t rank_count)
{
	uint32_t most = MIN(MAX(RANK_SAMPLES_MAX / MAX(rank_count, 1), ROUNDS_MIN), ROUNDS_MAX);
	struct schedule schedule = { 0, duration_ns, INTERVAL_NS, timeout_ns };

	while (duration_ns / schedule.interval_ns > most || schedule_round_count(&schedule) > most)
		schedule.interval_ns += schedule.interval_ns / 2;
	return schedule;
}

struct schedule schedule_of_two_rounds(struct schedule schedule)
{
	schedule.interval_ns = MAX(schedule.duration_ns << SHORT_INTERVALS, INTERVAL_NS);
	return schedule;
}
