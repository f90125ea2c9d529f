// SPDX-License-Identifier: MIT
#include "coordinator/analysis/status/pause.h"

#include <sys/param.h>

#include "coordinator/analysis/thresholds.h"

/* A time that lies ahead shows that the host's clock has been set back since. */
static void note_silence(struct pause *pause, const struct rank_entry *entry, int64_t since_ns)
{
	const struct sample *sample = entry->last;

	if (since_ns <= 0 || since_ns - WINDOW_SLACK_NS > sample->time_ns)
		return;
	if (entry->host->clock_set_ns <= sample->time_ns)
		since_ns = MAX(since_ns, entry->host->clock_set_ns);

	int64_t silence_ns = MAX(sample->time_ns - since_ns, 0);

	pause->silence_ns = pause->has_clock ? MIN(pause->silence_ns, silence_ns) : silence_ns;
	pause->has_clock = true;
}

static void note_operations(struct pause *pause, const struct rank_state *state,
			    const struct rank_entry *entry)
{
	const struct rank_operations *operations = state->operations;
	const struct operation *awaited = state->operation ?: state->queued;
	/* What the host has finished while its GPU was stuck does not make the stall younger. */
	bool is_own_only = state->has_background_progress ||
			   (state->is_on_gpu && operations->awaited.is_needed && !state->has_moved);
	int64_t progress_ns = is_own_only ? operations->own_finish_ns : operations->progress_ns;

	/* A graph's replays and a server's steps may leave no record, so a silence says nothing. */
	if ((operations->has_graphs || state->takes_commands) && !awaited)
		return;
	note_silence(pause, entry, MAX(progress_ns, awaited ? rank_state_issued_ns(state) : 0));
	if (operations->gap_count >= HISTORY_GAPS_MIN)
		pause->longest_gap_ns =
			MAX(pause->longest_gap_ns, MAX(operations->longest_gap_ns, 1));
}

/* For how long the ranks have slept. One that works tells nothing, unless another sleeps on it. */
static int64_t measure_sleep(const struct rank_table *table, const struct rank_state *states,
			     bool only_still)
{
	bool has_sleeping_waiter = false, has_running = false;
	int64_t least_ns = 0;

	for_each_item(state, states, table->rank_count) {
		if (!state->chain->count || (only_still && state->has_moved))
			continue;

		int64_t asleep_ns = chain_link_asleep_ns(chain_last(state->chain));

		has_sleeping_waiter |= asleep_ns && rank_state_waits(state);
		has_running |= !asleep_ns && !rank_state_waits(state);
		if (asleep_ns)
			least_ns = MIN(least_ns ?: INT64_MAX, asleep_ns);
	}
	return has_sleeping_waiter || !has_running ? least_ns : 0;
}

struct pause pause_measure(const struct rank_table *table, const struct rank_state *states,
			   bool only_still)
{
	int64_t known_ns = table->capture->info.patience.known_stall_ns;
	int64_t waited_ns = 0; /* the longest that a waiting rank is known to have slept */
	struct pause pause = { 0 };
	bool takes_commands = false;

	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct rank_state *state = &states[rank];

		if (only_still && state->has_moved)
			continue;
		pause.window_ns = MAX(pause.window_ns, state->observed_ns);
		pause.has_background_progress |= state->has_background_progress;
		takes_commands |= state->takes_commands;
		note_operations(&pause, state, &table->ranks[rank]);
		if (!rank_state_waits(state))
			continue;
		if (state->chain->count && !state->wait_is_uncertain && !state->is_on_gpu)
			waited_ns = MAX(waited_ns, chain_link_asleep_ns(chain_last(state->chain)));
		pause.waiter_count++;
		pause.steady_waiter_count += state->same_wait_throughout;
		pause.has_recorded_wait |= state->operation && state->same_wait_throughout;
		pause.has_gpu_wait |= state->is_on_gpu;
		/* A rendezvous polls, so its thread runs, but nobody calls one in a loop. */
		pause.has_proven_wait |=
			state->wait_never_returned ||
			(state->info->call.kind == CALL_RENDEZVOUS && state->same_wait_throughout &&
			 state->same_line_throughout);
	}
	pause.watched_ns = pause.window_ns + MIN(MAX(known_ns, 0), INT64_MAX - pause.window_ns);
	/* The recorder has the wall clock, which may have been set forward. */
	if (waited_ns && pause.silence_ns - PAUSE_MIN_NS > MAX(waited_ns, pause.watched_ns) &&
	    !table->capture->info.timeout_ns)
		pause.has_clock = false;
	pause.has_clock &= !takes_commands || pause.waiter_count;
	pause.pause_ns = pause.silence_ns;
	/* The recorder's silence says nothing about the age of waits that it does not record. */
	if (!pause.has_clock || (pause.waiter_count && !pause.has_recorded_wait))
		pause.pause_ns =
			MIN(pause.has_clock ? pause.silence_ns : INT64_MAX,
			    MAX(pause.watched_ns, measure_sleep(table, states, only_still)));
	return pause;
}

bool pause_is_stall(const struct pause *pause)
{
	bool is_window = pause->pause_ns == pause->window_ns;

	return pause->window_ns &&
	       pause->pause_ns >= PAUSE_MIN_NS - (is_window ? WINDOW_SLACK_NS : 0);
}
