/* SPDX-License-Identifier: MIT */
/*
 * How long a stall has to last to be a hang. A first checkpoint and a dead mount look alike for the
 * first minute, and without a proof only time tells them apart.
 *
 * Of several culprits the shortest patience counts, but one that only polls has that of one that
 * works. If no rank waits and some have exited, the job may be winding up: only a blocked file
 * makes that a hang, after PATIENCE_WORK_FACTOR times the patience. A driver's stall becomes a hang
 * only if it is blocked, or has no Python thread that waits for input.
 */
#pragma once

#include "coordinator/analysis/blame/blame.h"
#include "coordinator/analysis/status/pause.h"

#define PATIENCE_ENDLESS INT64_MAX

enum patience_reason {
	PATIENCE_USUAL,
	PATIENCE_WORK,
	PATIENCE_UNSEEN,
	PATIENCE_EARLIER_PAUSE,
	PATIENCE_TIMEOUT,
	/* With these, it is endless. */
	PATIENCE_REQUESTS,
	PATIENCE_TASKS, /* the driver waits for some, which may run out of sight */
	PATIENCE_WINDING_UP,
};

struct patience_limit {
	int64_t pause_ns;
	enum patience_reason reason;
	bool shows_work;
	bool may_rise; /* a longer look may yet find work */
};

/** For how long a rank whose wait ends at @end is taken to have shown no sign of work. */
int64_t patience_measure_quiet(const struct wait_graph *waits, const struct pause *pause,
			       const struct chain_link *end);

/** @suspects are by rank. The stall is a hang once any culprit has outlasted its patience. */
struct patience_limit patience_find(const struct wait_graph *waits, const struct suspect *suspects,
				    const struct pause *pause);
