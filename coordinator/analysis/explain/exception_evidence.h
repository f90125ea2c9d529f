/* SPDX-License-Identifier: MIT */
/*
 * The exceptions and the last log lines of a finding's rank. These may set the next step.
 *
 * Of log lines that differ only in their numbers, the last is shown. If ranks share the file, the
 * report says so, and leaves out the lines whose prefix names another rank.
 */
#pragma once

#include "coordinator/analysis/state/rank_state.h"
#include "coordinator/analysis/verdict.h"

#define SHOWN_TASK_FAILURES_MAX 2

/** Add the exception that @rank handles or exits with. */
void exception_evidence_explain_raised(const struct rank_table *table, uint32_t rank,
				       const struct rank_state *state, struct arena *arena,
				       struct finding *finding);

/**
 * Add what may have gone wrong earlier: the tasks that have died, and the end of the logs.
 *
 * With RANK_NONE and a NULL @state, those of the driver.
 */
void exception_evidence_explain_past(const struct rank_table *table, uint32_t rank,
				     const struct rank_state *state, struct arena *arena,
				     struct finding *finding);
