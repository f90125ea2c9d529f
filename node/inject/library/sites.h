/* SPDX-License-Identifier: MIT */
/*
 * The Python stack of the thread that launches a kernel.
 *
 * A thread's frames cannot change while it is in a call, so it reads its own without the GIL. Only
 * addresses are kept: the agent turns them into names and lines.
 */
#pragma once

#include "node/inject/library/library.h"

/** Look for an interpreter in this process. Without one, no launch has a site. */
void sites_init(void);

/** The number of the calling thread's stack among @record's sites, or 0. */
uint32_t sites_here(struct kernels_record *record);
