/* SPDX-License-Identifier: MIT */
/* What keeps a rank that waits for no other from going on: the cause, and what to do about it. */
#pragma once

#include "coordinator/analysis/cause.h"
#include "coordinator/analysis/state/rank_state.h"

enum cause local_cause(const struct rank_state *state);

/** A next step that names the file, server or process at which a chain of waits has its @end; or
 * NULL. */
const char *local_cause_next_step(const struct rank_table *table, const struct chain_link *end,
				  struct arena *arena);

/** True if @link's thread waits for someone to type. */
bool chain_link_is_at_prompt(const struct chain_link *link);

/** True if @link's thread spends its time on the CPU. */
bool chain_link_is_busy(const struct chain_link *link);

/** The next step for a rank whose cause is lock_wait, and whose waits end at @end. */
const char *local_cause_advise_on_lock(const struct chain_link *end);
