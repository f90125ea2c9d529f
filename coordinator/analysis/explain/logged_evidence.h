/* SPDX-License-Identifier: MIT */
/* The words for what only a dead job's files say. */
#pragma once

#include "coordinator/analysis/blame/suspect.h"

/** Why @rule has named @rank, if it is one of those for such files; or NULL. */
const char *logged_evidence_describe(const struct wait_graph *waits, uint32_t rank,
				     enum blame_rule rule, struct arena *arena);

/** Where the files do not show the culprit, say in @finding what would show it next time. */
void logged_evidence_advise(const struct wait_graph *waits, struct finding *finding,
			    struct arena *arena);

/** The same for a verdict with no finding. */
const char *logged_evidence_next_time(void);
