/* SPDX-License-Identifier: MIT */
/* The watch of `hangdx run --watch`, and the process that starts it again if it is killed. */
#pragma once

#include "base/error.h"

#define RUN_WATCH_KILLED_BY "HANGDX_WATCH_KILLED_BY" /* tells a watch why it was started again */

/**
 * Start a watch of the job that the caller is about to become, by running @program.
 *
 * As a container's first process, the caller stays that, and this returns in a child.
 */
int run_watch_start(const char *program, struct error *err);
