/* SPDX-License-Identifier: MIT */
/*
 * Evidence of what each blocked thread waits for, and who has it. WAIT_GIL is left as it is.
 *
 * A pthread mutex has its owner, a file lock its process on this host, a join its thread, and a
 * wait for one child that child. A pipe or a Unix socket has the job's process at the other end, if
 * there is just one. IDs inside a container are translated to the agent's. If a process's memory
 * cannot be read in time, its main thread and those in D state still show their descriptor.
 */
#pragma once

#include "node/evidence/evidence.h"

/**
 * What /proc alone says about the main thread and those in D state. It never blocks, so a process
 * whose memory cannot be read still shows the file that it is stuck on.
 */
extern const struct evidence_source early_waits_source;

/** Every blocked thread, with owners, holders and peers. */
extern const struct evidence_source waits_source;
