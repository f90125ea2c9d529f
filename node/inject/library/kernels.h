/* SPDX-License-Identifier: MIT */
/*
 * From launches and CUPTI's records to the ring of timings, and to each stream's oldest unfinished
 * kernel. In a forked child, all of these do nothing.
 */
#pragma once

#include "node/inject/library/library.h"

/* How long launches and records must both have ceased before a flush is forced. */
#define KERNELS_STALL_NS (2 * NS_PER_S)
#define KERNELS_STALL_FACTOR 3 /* and this many times the longest kernel so far */

/** Return: false if there is no memory. */
bool kernels_init(void);

/** Note a launch of a kernel or a graph, on the thread that makes it. */
void kernels_note_launch(uint32_t correlation, bool is_graph);

/** True if some stream is held to have an unfinished kernel. */
bool kernels_have_unfinished(void);

/** Note that a wait has ended: for @stream, or for all of @context if that is NULL. */
void kernels_note_idle(uint32_t context, const uint32_t *stream);

/* The rest are for one thread at a time, and never for one of the job's. */

/** Take in a record, which has no end if its kernel is unfinished. Its site is filled in here. */
void kernels_add(const struct kernel_record *kernel, uint32_t context);

/** True if the host has long been waiting for launches of which there is no record. */
bool kernels_have_stalled(int64_t now_ns);

/** Note that CUPTI has now given up every record that it had. */
void kernels_note_forced_flush(void);
