/* SPDX-License-Identifier: MIT */
/* What a coordinator or a watch that is gone has left unfinished in the history. */
#pragma once

#include "coordinator/analysis/rank_position.h"
#include "coordinator/history/history.h"

/** Where an open incident's job was last seen. */
struct last_sight {
	struct rank_position position;
	const char *host; /* one of its hosts, or NULL */
};

struct leftovers {
	struct arena arena;
	struct history_list open;
	struct last_sight *sights; /* one for each open incident */
	struct history_list owed;  /* their notifications */
	struct history_list owed_ends;
	struct stored_timeout_capture *pending; /* for each job, one that has not been merged */
	uint32_t pending_count;
};

/**
 * Fill @ret, whose arena the caller frees. With @closes_open, the open incidents are then stored
 * as no longer watched.
 */
int leftovers_load(struct history *history, bool closes_open, struct error *err,
		   struct leftovers *ret);

bool leftovers_owe(const struct leftovers *leftovers, const struct history_entry *incident);
