// SPDX-License-Identifier: MIT
#include "coordinator/analysis/status.h"

#include <inttypes.h>
#include <sys/param.h>

#include "coordinator/analysis/aftermath.h"
#include "coordinator/analysis/pace.h"
#include "coordinator/analysis/phrase.h"
#include "coordinator/analysis/straggler.h"

/* How long a state has to last before it is more than an accident of timing. */
#define STEADY_WINDOW_NS (900 * NS_PER_MS)
#define STEADY_UNRECORDED_WINDOW_NS (2500 * NS_PER_MS)
#define SLOW_WINDOW_NS (2 * NS_PER_S)
#define TIMEOUT_PAUSE_MIN_NS (500 * NS_PER_MS)
#define FRESH_STALL_NS (2 * NS_PER_S)

struct hearing {
	const struct wait_graph *waits;
	struct charge *charges;
	struct verdict *verdict;
	struct arena *arena;
	struct pace pace;
	uint32_t rank_count;

	/* Of the ranks that are charged: */
	uint32_t closed_count;
	uint32_t open_count;
	uint32_t final_count;
	uint32_t cycle_count;
};

static void count_charges(struct hearing *hearing)
{
	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		const struct charge *charge = &hearing->charges[rank];

		if (charge->basis == BASIS_NONE)
			continue;
		hearing->closed_count += charge->is_closed;
		hearing->open_count += !charge->is_closed;
		hearing->final_count += stance_is_final(&hearing->waits->stances[rank]);
		hearing->cycle_count += basis_is_cycle(charge->basis);
	}
}

static void conclude(struct hearing *hearing, enum verdict_status status, const char *headline)
{
	hearing->verdict->status = status;
	hearing->verdict->headline = headline;
	if (status != VERDICT_UNKNOWN)
		return;
	for_each_item(charge, hearing->charges, hearing->rank_count) {
		charge->is_blamed = false;
		charge->confidence = CONFIDENCE_LOW;
	}
}

static void cap_confidence(struct charge *charge, enum confidence most)
{
	charge->confidence = MIN(charge->confidence, most);
}

static const char *describe_pause(const struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;
	struct arena *arena = hearing->arena;

	if (!pace->has_clock || (pace->waiter_count && !pace->has_recorded_wait))
		return arena_printf(arena, "no rank moved in the %s that it was watched",
				    phrase_duration(arena, pace->window_ns));

	const char *pause = arena_printf(arena, "no collective%s has finished for %s",
					 pace->has_side_traffic ? " of a main thread" : "",
					 phrase_duration(arena, pace->pause_ns));

	if (!pace->longest_gap_ns)
		return pause;
	return arena_printf(arena, "%s (the longest earlier pause was %s)", pause,
			    phrase_duration(arena, pace->longest_gap_ns));
}

static void advise_longer_look(struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;
	int64_t left_ns = pace_limit_ns(pace) - (pace->has_clock ? pace->pause_ns : 0);
	int64_t seconds = MAX(left_ns, PAUSE_MIN_NS) / NS_PER_S + 1;

	hearing->verdict->next_step =
		arena_printf(hearing->arena,
			     "look for longer: add -d %" PRId64 "s to `hangdx snapshot`", seconds);
}

static bool has_steady_window(const struct hearing *hearing)
{
	return hearing->pace.window_ns >=
	       (hearing->pace.has_recorded_wait ? STEADY_WINDOW_NS : STEADY_UNRECORDED_WINDOW_NS);
}

/* Waits that end in a cycle, or at a rank that cannot run, need no measure of time. */
static bool decide_by_structure(struct hearing *hearing)
{
	if (!hearing->closed_count || !has_steady_window(hearing))
		return false;
	for_each_item(charge, hearing->charges, hearing->rank_count)
		if (!charge->is_closed)
			*charge = (struct charge){ .basis = hearing->pace.moved_count
								    ? BASIS_NONE
								    : charge->basis };
	conclude(hearing, VERDICT_HUNG,
		 hearing->pace.moved_count ? "some ranks can never go on, though others still move"
					   : describe_pause(hearing));
	hearing->verdict->is_sure = !hearing->open_count && !hearing->pace.moved_count;
	return true;
}

/* The last operation came early in the window, and the silence since is unusual for the job. */
static bool has_just_stalled(const struct pace *pace)
{
	return pace->has_clock && pace->longest_gap_ns && pace->pause_ns > FRESH_STALL_NS &&
	       pace->pause_ns <= pace->window_ns &&
	       pace->pause_ns / PAUSE_GAP_FACTOR > pace->longest_gap_ns;
}

static void decide_while_moving(struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;
	struct verdict *verdict = hearing->verdict;
	struct arena *arena = hearing->arena;

	if (hearing->final_count || has_just_stalled(pace)) {
		conclude(hearing, VERDICT_UNKNOWN, "it moved at first, and may just have stopped");
		verdict->next_step = "run `hangdx snapshot` again";
		return;
	}

	memset(hearing->charges, 0, hearing->rank_count * sizeof(*hearing->charges));

	struct stragglers stragglers = stragglers_charge(hearing->waits, hearing->charges);

	verdict->pause_ns = 0;
	if (!stragglers.count) {
		conclude(hearing, VERDICT_HEALTHY,
			 arena_printf(arena, "%u of %s made progress in %s", pace->moved_count,
				      phrase_count(arena, hearing->rank_count, "rank"),
				      phrase_duration(arena, pace->window_ns)));
		verdict->confidence = pace->moved_count == hearing->rank_count ? CONFIDENCE_HIGH
									       : CONFIDENCE_MEDIUM;
		verdict->is_sure = pace->window_ns >= STEADY_WINDOW_NS &&
				   !stragglers.suspect_count &&
				   pace->moved_count >= verdict->seen_count &&
				   (!pace->has_clock || pace->pause_ns < pace->window_ns / 2);
		return;
	}

	const char *headline =
		arena_printf(arena, "it moves, but the other ranks wait %u%% of the time",
			     stragglers.waiting_percent);

	if (stragglers.lateness_ns)
		headline = arena_printf(arena, "%s, about %s a step", headline,
					phrase_duration(arena, stragglers.lateness_ns));
	conclude(hearing, VERDICT_SLOW, headline);
	verdict->is_sure = stragglers.lateness_ns && pace->window_ns >= SLOW_WINDOW_NS;
}

static bool sleeps_on_a_timer(struct roll *roll, uint32_t rank)
{
	const struct sample *sample = roll->ranks[rank].clear;
	struct chain chain;

	if (!sample || !sample->thread_count)
		return false;
	chain_follow(roll, rank, sample, &chain);
	return chain_last(&chain)->thread->activity->wait.kind == WAIT_SLEEP;
}

/* With no rank waiting, it is a hang only if all are blocked, or poll where they used to move. */
static bool charge_all_as_stalled(struct hearing *hearing)
{
	const struct stance *stances = hearing->waits->stances;
	struct roll *roll = hearing->waits->roll;
	struct charge stalled = { .basis = BASIS_STALLED, .confidence = CONFIDENCE_MEDIUM };
	uint32_t count = 0;

	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		count += stances[rank].look_count > 0;
		if (!stances[rank].look_count || stances[rank].posture == POSTURE_STOPPED)
			continue;
		if (rank_is_working(roll, rank))
			return false;
		if (!sleeps_on_a_timer(roll, rank))
			continue;
		if (!hearing->pace.longest_gap_ns || !stances[rank].is_parked)
			return false;
		stalled.confidence = CONFIDENCE_LOW;
	}
	if (!count || hearing->pace.has_side_traffic)
		return false;
	for (uint32_t rank = 0; rank < hearing->rank_count; rank++)
		if (stances[rank].look_count && !hearing->charges[rank].basis)
			hearing->charges[rank] = stalled;
	return true;
}

/*
 * Waiters that spin, with no counter, look the same whether or not they get through between two
 * samples. Then only the ranks that they wait for can show that they did not.
 */
static bool is_standstill_shown(const struct hearing *hearing)
{
	if (!hearing->pace.steady_waiter_count)
		return false;
	if (hearing->pace.has_proven_wait || hearing->cycle_count)
		return true;
	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		const struct stance *stance = &hearing->waits->stances[rank];

		if (hearing->charges[rank].basis == BASIS_ROOT && stance->is_steady &&
		    (!stance->has_run || !sleeps_on_a_timer(hearing->waits->roll, rank)))
			return true;
	}
	return false;
}

/* Before a job has any history, a rank that works through data is preparing it. */
static bool is_starting_up(const struct hearing *hearing)
{
	struct roll *roll = hearing->waits->roll;
	bool found = false;

	if (hearing->pace.longest_gap_ns || hearing->pace.has_side_traffic)
		return false;
	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		if (!hearing->charges[rank].is_blamed)
			continue;
		if (hearing->waits->stances[rank].posture != POSTURE_OCCUPIED ||
		    hearing->waits->stances[rank].outline->call.kind == CALL_GPU ||
		    !rank_moves_data(roll, rank) || !rank_is_working(roll, rank))
			return false;
		found = true;
	}
	return found;
}

static void decide_by_time(struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;
	struct roll *roll = hearing->waits->roll;

	conclude(hearing, VERDICT_HUNG, describe_pause(hearing));
	hearing->verdict->is_sure = has_steady_window(hearing);
	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		struct charge *charge = &hearing->charges[rank];
		bool is_root = charge->basis == BASIS_ROOT;

		if (charge->basis == BASIS_NONE || charge->is_closed)
			continue;
		if (basis_is_cycle(charge->basis) || (is_root && sleeps_on_a_timer(roll, rank)))
			cap_confidence(charge, CONFIDENCE_MEDIUM);
		if (basis_is_cycle(charge->basis))
			continue;
		/* An endless loop and a first compilation look alike. */
		if (!pace->longest_gap_ns || pace->has_side_traffic ||
		    (is_root && rank_is_working(roll, rank)))
			charge->confidence = CONFIDENCE_LOW;
		if (is_root && charge->confidence == CONFIDENCE_LOW)
			hearing->verdict->is_sure = false;
	}
}

static void decide_at_standstill(struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;
	bool is_overdue = pace_is_overdue(pace) && pace->window_ns > 0;
	bool is_starting = is_overdue && is_starting_up(hearing);

	if (is_overdue && !is_starting &&
	    (pace->waiter_count ? is_standstill_shown(hearing) : charge_all_as_stalled(hearing))) {
		decide_by_time(hearing);
		return;
	}
	if (decide_by_structure(hearing))
		return;

	const char *doubt = "that is too short to call a hang";

	if (!pace->window_ns)
		doubt = "but one sample cannot show whether it moves";
	else if (!pace->waiter_count)
		doubt = "but no rank waits for another";
	else if (is_starting)
		doubt = "but it may be starting up: the rank that is waited for works through data";
	else if (is_overdue)
		doubt = "but with no count of operations, steps that look alike cannot be ruled "
			"out";
	else if (pace->has_clock && pace->pause_ns > PAUSE_MIN_NS && pace->longest_gap_ns)
		doubt = "that is not unusual for this job";
	conclude(hearing, VERDICT_UNKNOWN,
		 arena_printf(hearing->arena, "%s; %s", describe_pause(hearing), doubt));
	if (!pace->window_ns)
		hearing->verdict->next_step = "run `hangdx snapshot`, which takes several";
	else if (is_overdue)
		hearing->verdict->next_step = "check whether the job's log is still growing";
	else
		advise_longer_look(hearing);
}

/* True for a charged rank that stood still, and for which some rank waited throughout. */
static bool holds_up_part(const struct hearing *hearing, uint32_t rank)
{
	const struct wait_graph *waits = hearing->waits;
	uint32_t node = waits->awaited_in[rank];

	return hearing->charges[rank].basis != BASIS_NONE && !waits->stances[rank].has_moved &&
	       node && wait_graph_meeting(waits, node)->is_steady;
}

/* Beside ranks that move, a long step is likelier than a hang, unless history rules it out. */
static bool is_beyond_a_long_step(const struct hearing *hearing, uint32_t rank)
{
	const struct stance *stance = &hearing->waits->stances[rank];

	return (hearing->pace.has_recorded_wait && hearing->pace.longest_gap_ns) ||
	       (stance->look_count && !stance->has_run &&
		!rank_is_working(hearing->waits->roll, rank) &&
		!sleeps_on_a_timer(hearing->waits->roll, rank));
}

/* Drop the charges of all but the @count ranks that hold a part up. True if any is blamed. */
static bool charge_for_part(struct hearing *hearing, uint32_t count)
{
	const struct wait_graph *waits = hearing->waits;
	bool found = false;

	for (uint32_t rank = 0; rank < hearing->rank_count; rank++) {
		struct charge *charge = &hearing->charges[rank];

		if (!holds_up_part(hearing, rank)) {
			*charge = (struct charge){ .basis = BASIS_NONE };
			continue;
		}
		if (wait_graph_meeting(waits, waits->awaited_in[rank])->is_guess) {
			charge->is_blamed = count == 1 && charge->basis == BASIS_ROOT;
			charge->confidence = CONFIDENCE_LOW;
		}
		cap_confidence(charge, CONFIDENCE_MEDIUM);
		charge->is_blamed &= is_beyond_a_long_step(hearing, rank);
		found |= charge->is_blamed;
	}
	return found;
}

/* Groups that do not need each other can hang one at a time. */
static bool decide_for_part(struct hearing *hearing)
{
	struct pace part = pace_measure(hearing->waits->roll, hearing->waits->stances, true);
	uint32_t moved_count = hearing->pace.moved_count, count = 0;

	for (uint32_t rank = 0; rank < hearing->rank_count; rank++)
		count += holds_up_part(hearing, rank);
	if (!count || !part.has_proven_wait || !pace_is_overdue(&part))
		return false;

	hearing->pace = part;
	hearing->verdict->pause_ns = part.pause_ns;
	hearing->verdict->longest_gap_ns = part.longest_gap_ns;
	hearing->verdict->pause_limit_ns = pace_limit_ns(&part);
	if (charge_for_part(hearing, count)) {
		decide_by_time(hearing);
	} else {
		conclude(hearing, VERDICT_UNKNOWN, describe_pause(hearing));
		advise_longer_look(hearing);
	}
	hearing->verdict->headline = arena_printf(hearing->arena, "%s moved; among the rest, %s",
						  phrase_count(hearing->arena, moved_count, "rank"),
						  hearing->verdict->headline);
	return true;
}

/* Dumps are written when a watchdog fires, each at its own moment, and show no passing of time. */
static void decide_from_dumps(struct hearing *hearing)
{
	hearing->verdict->pause_ns = 0;
	if (!hearing->pace.waiter_count) {
		conclude(hearing, VERDICT_UNKNOWN, "no dump holds an unfinished operation");
		return;
	}
	for_each_item(charge, hearing->charges, hearing->rank_count)
		cap_confidence(charge, CONFIDENCE_MEDIUM);
	conclude(hearing, VERDICT_HUNG,
		 arena_printf(hearing->arena, "%s had unfinished operations when dumped",
			      phrase_count(hearing->arena, hearing->pace.waiter_count, "rank")));
}

/* A log is read only if it tells of a timeout. */
static void decide_from_log(struct hearing *hearing)
{
	hearing->verdict->pause_ns = 0;
	for_each_item(charge, hearing->charges, hearing->rank_count)
		cap_confidence(charge, CONFIDENCE_MEDIUM);
	conclude(hearing, VERDICT_HUNG, "an operation timed out");
}

/* The timeout stands in for a window of time: one sample of each rank is enough. */
static void decide_at_timeout(struct hearing *hearing)
{
	const struct pace *pace = &hearing->pace;

	if (!pace->waiter_count || (pace->has_clock && pace->pause_ns < TIMEOUT_PAUSE_MIN_NS) ||
	    !aftermath_weigh(hearing->waits, hearing->charges))
		conclude(hearing, VERDICT_UNKNOWN,
			 "an operation timed out, but no capture shows for certain who waited in "
			 "it");
	else
		conclude(hearing, VERDICT_HUNG, "an operation timed out");
}

static bool has_process_with(const struct capture *capture, enum sample_status status)
{
	for_each_item(process, capture->processes, capture->process_count)
		if (process->sample_count &&
		    process->samples[process->sample_count - 1].status == status)
			return true;
	return false;
}

static void decide_without_ranks(struct hearing *hearing)
{
	const struct capture *capture = hearing->waits->roll->capture;
	struct verdict *verdict = hearing->verdict;

	verdict->is_sure = !hearing->rank_count;
	if (has_process_with(capture, SAMPLE_DENIED)) {
		conclude(hearing, VERDICT_UNKNOWN, "no rank could be read: permission was denied");
	} else if (!hearing->rank_count) {
		conclude(hearing, VERDICT_UNKNOWN, "none of these processes is a rank of a job");
		verdict->next_step =
			"see their stacks with `hangdx dump -s`, or name the ranks with --rank-map";
	} else if (has_process_with(capture, SAMPLE_EXITED)) {
		conclude(hearing, VERDICT_UNKNOWN, "its ranks exited during the capture");
		verdict->next_step = "read the end of the job's log";
	} else {
		conclude(hearing, VERDICT_UNKNOWN, "no rank could be read");
	}
}

void status_decide(const struct wait_graph *waits, struct charge *charges, struct verdict *verdict)
{
	struct hearing hearing = {
		.waits = waits,
		.charges = charges,
		.verdict = verdict,
		.arena = &verdict->arena,
		.pace = pace_measure(waits->roll, waits->stances, false),
		.rank_count = waits->roll->rank_count,
	};

	verdict->window_ns = hearing.pace.window_ns;
	verdict->pause_ns = hearing.pace.pause_ns;
	verdict->longest_gap_ns = hearing.pace.longest_gap_ns;
	verdict->pause_limit_ns = pace_limit_ns(&hearing.pace);
	count_charges(&hearing);

	if (waits->roll->capture->info.source == CAPTURE_LOG) {
		decide_from_log(&hearing);
	} else if (!verdict->seen_count && !hearing.final_count) {
		decide_without_ranks(&hearing);
	} else if (waits->roll->capture->info.source == CAPTURE_DUMPS) {
		decide_from_dumps(&hearing);
	} else if (waits->roll->capture->info.timeout_ns) {
		decide_at_timeout(&hearing);
	} else if (!hearing.pace.moved_count) {
		decide_at_standstill(&hearing);
	} else if (!decide_by_structure(&hearing) && !decide_for_part(&hearing)) {
		decide_while_moving(&hearing);
	}
}
