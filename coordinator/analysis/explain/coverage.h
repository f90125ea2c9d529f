/* SPDX-License-Identifier: MIT */
/* What the capture covers and, above all, what it does not. */
#pragma once

#include "coordinator/analysis/ranks/rank_table.h"
#include "coordinator/analysis/verdict.h"

#define VERDICT_GAPS_MAX 64 /* further ones are left out */

/** Why a rank was not seen, in words that fit one rank or many. */
const char *coverage_describe(const struct rank_table *table, enum rank_visibility visibility);

/** Fill in @verdict's counts of what was seen, its absences and its gaps. */
void coverage_explain(const struct rank_table *table, struct verdict *verdict);

/** The distinct gaps of the capture, its hosts and each process's last sample, in @arena. */
uint32_t capture_distinct_gaps(const struct capture *capture, struct arena *arena,
			       struct gap **ret);
