/* SPDX-License-Identifier: MIT */
/* Whether a rank that gets nowhere is at work meanwhile, or only polls, or does nothing at all. */
#pragma once

#include "coordinator/analysis/ranks/thread_chain.h"

#define HELPERS_ASKED_MAX 256

enum work_kind {
	WORK_NONE,
	WORK_SENT, /* the amount is in bytes, as for the next three */
	WORK_RECEIVED,
	WORK_WRITTEN,
	WORK_READ,
	WORK_CPU,      /* in percent of one */
	WORK_WAKINGS,  /* of a thread in a call whose bytes are not counted */
	WORK_CHILDREN, /* some have ended */
	WORK_KERNELS,  /* some have finished */
};

/** The plainest sign that a process has worked during the capture. */
struct work_sign {
	const struct process *process;
	uint64_t amount;
	int64_t span_ns;
	enum work_kind kind;
};

/** The share of one CPU, in percent, that @link's thread used over the capture. */
unsigned int chain_link_cpu_percent(const struct chain_link *link);

/** True if @link's thread did not run from the first sample to the last. */
bool chain_link_has_slept_throughout(const struct chain_link *link);

/** For how long @link's thread has slept; 0 if it woke during the capture, or that is unknown. */
int64_t chain_link_asleep_ns(const struct chain_link *link);

/** True for a thread that stays in one call on a file or a socket, and so is helped by no other. */
bool chain_link_waits_alone(const struct chain_link *link);

/** What @link's thread does, or its process on its behalf. With @may_spin, the CPU is no sign. */
struct work_sign chain_link_find_work(const struct chain_link *link, bool may_spin);

/** What any of the job's helpers does. */
struct work_sign helpers_find_work(const struct rank_table *table);

/** The same for the end of @chain, and for the children of its @rank that it may wait for. */
struct work_sign chain_find_work(const struct rank_table *table, uint32_t rank,
				 const struct thread_chain *chain, bool may_spin);
