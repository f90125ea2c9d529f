/* SPDX-License-Identifier: MIT */
/*
 * Where a rank issued each of its recent collectives.
 *
 * One collective too many pairs up with another of the other ranks, and finishes. The job hangs
 * only later, on a line that is not at fault, and only this history still shows the first.
 */
#pragma once

#include "protocol/dictionary.h"
#include "protocol/flight_sites.h"

#define HISTORY_GROUPS_MAX 3 /* of one rank: those that have waited longest, and the last used */

/**
 * Give a history to those groups of @recorder, the summary of @logs, in which a hang may have
 * begun: the ones with the oldest unfinished collectives, and the one that was used last.
 *
 * That takes a look at every entry, so it is left out unless the rank has stood still since
 * @still_since_ns. A failure shows in @arena.
 */
void flight_add_histories(struct flight_logs logs, int64_t still_since_ns, struct arena *arena,
			  struct dictionary *dictionary, struct recorder *recorder);
