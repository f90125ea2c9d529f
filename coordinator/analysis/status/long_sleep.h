/* SPDX-License-Identifier: MIT */
/*
 * When an old stall needs no long look. A look lasts so that a wait can be seen to hold, and a
 * culprit be seen to work. The kernel's record of when each thread last ran can show both for the
 * time before the look began.
 */
#pragma once

#include "coordinator/analysis/status/job_status.h"

/** True if the job has slept through its stall, so that further samples would only be the same. */
bool long_sleep_is_shown(const struct job_status *status);
