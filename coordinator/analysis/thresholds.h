/* SPDX-License-Identifier: MIT */
/* Every number at which the analysis draws a line, and where its value comes from. */
#pragma once

#include "base/clock.h"

/* Pauses */

/* A guess: most steps are shorter, and a snapshot that looks for so long still answers at once. */
#define PAUSE_MIN_NS (5 * NS_PER_S)
/* A guess. One needless restart of a large job costs more than waiting for so long. */
#define PATIENCE_NS (120 * NS_PER_S)
/* It makes the default equal to PyTorch's default timeout for NCCL. */
#define PATIENCE_WORK_FACTOR 5
/* A guess that leaves time to act before the operation's own timeout ends the job. */
#define PATIENCE_TIMEOUT_PERCENT 80
/* A guess at how far a pause can exceed an earlier one at its place, in a job that works. */
#define PAUSE_GAP_FACTOR 3
/* The fewest that can show a rhythm. */
#define HISTORY_GAPS_MIN 2
/* A guess at how long after the window opens a loaded host takes its first sample. */
#define WINDOW_SLACK_NS (400 * NS_PER_MS)
/* A guess at a silence that is worth a second look, in a job that moved a moment before. */
#define FRESH_STALL_NS (2 * NS_PER_S)
/* A guess: no timeout that a job sets is shorter, so a rank that moved later did not wait in it. */
#define TIMEOUT_PAUSE_MIN_NS (500 * NS_PER_MS)

/* How long a state has to last before it is more than an accident of timing */

/* Five rounds of the default schedule. */
#define STEADY_WINDOW_NS (900 * NS_PER_MS)
/* Two turns of nccl2's watchdog, which looks at the GPU once a second. Also for frames alone. */
#define STEADY_LONG_WINDOW_NS (2500 * NS_PER_MS)
/* A guess at enough steps to be sure of a straggler. */
#define SLOW_WINDOW_NS (2 * NS_PER_S)

/* Progress */

/* A rank's arrival at the operation that hangs wakes Gloo's workers once, and its peers' again. */
#define WORKER_WAKINGS_MIN 3
/* One could be a call that was caught in passing, and never waited. */
#define GPU_RETURNS_MIN 2
/* A guess at how far two ranks' counts of a heartbeat differ, as they are sampled apart. */
#define HEARTBEAT_SLACK 4

/* Work */

/* A guess: less than either of these is a poll or a heartbeat. */
#define WORKING_CPU_PERCENT 5
#define WORKING_BYTES_PER_S 16384
/* A guess: a receive that returns more often than this is fed, and does not just time out. */
#define WORKING_WAKING_NS (50 * NS_PER_MS)
/* A guess. Other threads of a rank spin in NCCL, so they count only if they use most of a CPU. */
#define WORKING_PROCESS_CPU_PERCENT 50
/* A guess at the use that makes a thread busy, even if its last sample is in a short wait. */
#define BUSY_CPU_PERCENT 25

/* Blame */

/* Three against one, as in the smallest common job, is a clear majority. */
#define CLEAR_MAJORITY 3
/* A guess at how long a host goes on issuing work after its GPU has failed. */
#define FAULT_LEAD_NS (60 * NS_PER_S)
/* PyTorch's default timeout for NCCL. A job that stopped before that would have ended. */
#define UNDATED_STALL_NS (600 * NS_PER_S)
/* A guess. Errors that rose since a reading so long before the job stopped may be older. */
#define PORT_READING_AGE_NS (300 * NS_PER_S)
/* A guess, above the few errors that a port counts as it comes up. */
#define PORT_ERRORS_MIN 10
/* A guess at how many times the errors of three ports in four are too many. */
#define PORT_ERRORS_FACTOR 10
/* A guess, below the 100 that NVML documents for a GPU that always has a kernel running. */
#define GPU_BUSY_PERCENT 90

/* Stragglers */

/* A guess, tried on the corpus: the shares of samples that a straggler works and the rest wait. */
#define STRAGGLER_BUSY_PERCENT 60
#define STRAGGLER_WAITING_PERCENT 40
/* The same without arrival times. Stages of a healthy pipeline differ, so the bar is high. */
#define STRAGGLER_BUSY_ALONE_PERCENT 90
#define STRAGGLER_WAITING_ALONE_PERCENT 80
#define STRAGGLER_SAMPLES_ALONE_MIN 8
/* A guess above the error of hosts' clocks and the jitter of a scheduler. */
#define LATENESS_MIN_NS (50 * NS_PER_MS)
/* Once is an accident. */
#define LATE_ARRIVALS_MIN 2
/* Fewer collectives than this are an accident, however many other GPUs were seen inside them. */
#define LATE_STARTS_MIN 3
/* A slow GPU does get inside in the end, and may be caught there. */
#define LATE_STARTS_PER_TIMELY 3
/* Against so many late starts by chance, in the whole job. Three against three sound GPUs pass. */
#define LATE_STARTS_ODDS 8
/* A collective that two samples of the default schedule share may hide a late GPU. */
#define LONG_COLLECTIVE_NS (400 * NS_PER_MS)
/* A guess at how far, in `hangdx gpu`, a rank's kernel time may exceed the median rank's. */
#define STRAGGLER_KERNEL_PERCENT 125

/* A log's traceback is old news after so many more lines. A hang stops a job's output within a
 * step. */
#define TRACEBACK_LINES_AFTER_MAX 40

/* Libraries try things and catch the failure close by. An error that unwinds so far is no such try.
 */
#define UNWOUND_FRAMES_MIN 4
