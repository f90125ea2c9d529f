/* SPDX-License-Identifier: MIT */
/* What a rule means to the reader: a cause, and the first line of a finding. */
#pragma once

#include "coordinator/analysis/blame/blame.h"

/* In all of these, @rule is the one that has named @rank. */

enum cause reason_cause(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule);

/** Equal for ranks of the same rule that one finding can describe. */
uint64_t reason_key(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule);

/** As in "has not issued all_reduce #4811 of group tp (ranks 136-143)". */
const char *reason_describe(const struct wait_graph *waits, uint32_t rank, enum blame_rule rule,
			    struct arena *arena);
