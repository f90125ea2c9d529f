/* SPDX-License-Identifier: MIT */
/* The causes that a verdict can give. docs/causes.md explains each under its name. */
#pragma once

enum cause {
	CAUSE_NONE,
	CAUSE_UNDETERMINED,
	CAUSE_STRAGGLER,

	CAUSE_RANK_EXITED,
	CAUSE_RANK_STOPPED,
	CAUSE_GIL_DEADLOCK,
	CAUSE_THREAD_DEADLOCK,
	CAUSE_LOADER_STUCK,
	CAUSE_CHILD_STUCK,
	CAUSE_STUCK_AT_EXIT,
	CAUSE_AWAITING_INPUT,
	CAUSE_BLOCKED_IO,
	CAUSE_BLOCKED_NETWORK,
	CAUSE_LOCK_WAIT,
	CAUSE_BUSY,
	CAUSE_SLEEPING,
	CAUSE_GPU_WAIT,
	CAUSE_GPU_BEHIND,
	CAUSE_KERNEL_STUCK,
	CAUSE_GPU_FAULT,
	CAUSE_FELL_BEHIND,
	CAUSE_NEVER_ENTERED,

	CAUSE_LOCK_HELD_IN_WAIT,
	CAUSE_COLLECTIVE_MISMATCH,
	CAUSE_SIZE_MISMATCH,
	CAUSE_WAIT_CYCLE,

	CAUSE_OPERATION_STUCK,
	CAUSE_TRANSFER_STOPPED,
	CAUSE_ALL_STALLED,
	CAUSE_RANKS_UNSEEN,

	CAUSE_COUNT,
};

/** The word that JSON and the docs use: "rank_exited". */
const char *cause_name(enum cause cause);

/** What to do about it, where the evidence gives nothing more exact; or "". */
const char *cause_advice(enum cause cause);
