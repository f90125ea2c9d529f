/* SPDX-License-Identifier: MIT */
/*
 * The call sites of a rank's operations, and how long it has waited at each.
 *
 * A site is where an operation was issued, together with where the rank's operation before it was.
 * So the first step after the set-up, or after a checkpoint, has other sites than later steps.
 *
 * A wait runs from an operation's issue, or from the finish of those that it was queued behind, to
 * its own finish. Where that has no time, as with Gloo in 2.14, the rank's next issue stands for
 * it.
 *
 * An operation with no stack has its name, group and sizes for a site. Only what the ring still
 * holds is known.
 */
#pragma once

#include <stddef.h>

#include "protocol/flight_log.h"
#include "protocol/recorder.h"

/* So many of the longest have their sites looked up. Shorter ones excuse no later pause. */
#define FLIGHT_WAITS_MAX 64

/** All the logs of one rank. */
struct flight_logs {
	const struct flight_log *items;
	size_t count;
};

/** The site of @entry of @log. 0 if that or the one before it can no longer be read. */
uint64_t flight_site(struct flight_logs logs, const struct flight_log *log,
		     const struct flight_entry *entry);

/** Fill in the pauses of @recorder, longest first. A failure shows in @arena. */
void flight_find_pauses(struct flight_logs logs, struct arena *arena, struct recorder *recorder);
