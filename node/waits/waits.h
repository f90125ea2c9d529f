/* SPDX-License-Identifier: MIT */
/* Evidence of what each blocked thread waits for, and who has it. WAIT_GIL is left as it is. */
#pragma once

#include "node/evidence/evidence.h"

/**
 * What /proc alone says about the main thread and those in D state. It never blocks, so a process
 * whose memory cannot be read still shows the file that it is stuck on.
 */
extern const struct evidence_source early_waits_source;

/** Every blocked thread, with owners, holders and peers. */
extern const struct evidence_source waits_source;
