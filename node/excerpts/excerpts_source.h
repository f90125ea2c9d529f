/* SPDX-License-Identifier: MIT */
/*
 * The source lines of a sample's stacks, and the end of the process's logs.
 *
 * Those files are often on the very mount that has hung the job. So a child reads them, and the
 * sample waits for it only briefly. A late answer goes with a later sample.
 */
#pragma once

#include "node/evidence/evidence.h"

#define EXCERPT_READERS_MAX 32 /* that have not answered, in one worker; no more are started */

extern const struct evidence_source excerpts_source;
