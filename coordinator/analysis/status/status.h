/* SPDX-License-Identifier: MIT */
/*
 * Stage 7: hung, stalled, slow, healthy or unknown, and which suspects are blamed. See
 * docs/reference/verdicts.md.
 */
#pragma once

#include "coordinator/analysis/status/job_status.h"

/** Return: 0 or -ENOMEM. */
int status_decide(const struct wait_graph *waits, const struct blame *blame,
		  struct job_status *ret);
