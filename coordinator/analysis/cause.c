// SPDX-License-Identifier: MIT
#include "coordinator/analysis/cause.h"

/* clang-format off */
static const struct {
	const char *name;
	const char *advice;
} causes[CAUSE_COUNT] = {
	[CAUSE_NONE] = { "none", "" },
	[CAUSE_UNDETERMINED] = { "undetermined", "" },
	[CAUSE_STRAGGLER] = { "straggler",
		"compare its input, storage and hardware with those of the other ranks" },

	[CAUSE_RANK_EXITED] = { "rank_exited",
		"read the end of that rank's log, and the kernel log of its host for an OOM kill" },
	[CAUSE_RANK_STOPPED] = { "rank_stopped", "find what stopped it, and resume it" },
	[CAUSE_GIL_DEADLOCK] = { "gil_deadlock",
		"restart the job; release the GIL before taking that lock" },
	[CAUSE_THREAD_DEADLOCK] = { "thread_deadlock",
		"restart the job; take those locks in the same order everywhere" },
	[CAUSE_LOADER_STUCK] = { "loader_stuck",
		"check the worker's line; a lock that was held during fork needs the spawn method" },
	[CAUSE_CHILD_STUCK] = { "child_stuck",
		"check the child's line, and give the wait for it a timeout" },
	[CAUSE_STUCK_AT_EXIT] = { "stuck_at_exit",
		"read that rank's log for the error that ended it; a thread keeps it from exiting" },
	[CAUSE_AWAITING_INPUT] = { "awaiting_input", "remove the breakpoint or prompt at that line" },
	[CAUSE_BLOCKED_IO] = { "blocked_io", "check the storage and the kernel log of its host" },
	[CAUSE_BLOCKED_NETWORK] = { "blocked_network",
		"check the server that it talks to, and give the call a timeout" },
	[CAUSE_LOCK_WAIT] = { "lock_wait",
		"find what should release that lock or fill that queue; it may have died" },
	[CAUSE_BUSY] = { "busy",
		"if that line can take this long, wait and look again; if not, check its loop" },
	[CAUSE_SLEEPING] = { "sleeping", "find what that line is polling for" },
	[CAUSE_GPU_WAIT] = { "gpu_wait",
		"check its GPU (nvidia-smi, Xid errors) and the kernels launched before that line" },
	[CAUSE_GPU_BEHIND] = { "gpu_behind",
		"check the kernels that it launched before that collective, and its GPU" },
	[CAUSE_KERNEL_STUCK] = { "kernel_stuck",
		"check that kernel and its inputs, and then its GPU" },
	[CAUSE_GPU_FAULT] = { "gpu_fault",
		"read the kernel log of its host; restart without that GPU unless a kernel was at fault" },
	[CAUSE_FELL_BEHIND] = { "fell_behind",
		"check its GPU (nvidia-smi, Xid errors) and its network port" },
	[CAUSE_NEVER_ENTERED] = { "never_entered",
		"read that rank's log; `hangdx snapshot` on a live job shows where it is" },

	[CAUSE_LOCK_HELD_IN_WAIT] = { "lock_held_in_wait",
		"release the lock before waiting for other ranks" },
	[CAUSE_COLLECTIVE_MISMATCH] = { "collective_mismatch",
		"find the branch or loop count that differs between ranks before those lines" },
	[CAUSE_SIZE_MISMATCH] = { "size_mismatch",
		"make every rank pass the same type and number of elements" },
	[CAUSE_WAIT_CYCLE] = { "wait_cycle",
		"check the order, peers and tags of the sends and receives at those lines" },

	[CAUSE_OPERATION_STUCK] = { "operation_stuck",
		"check the network and the GPUs of those ranks: port state, Xid errors, NCCL's log" },
	[CAUSE_TRANSFER_STOPPED] = { "transfer_stopped",
		"check the network between those two ranks" },
	[CAUSE_ALL_STALLED] = { "all_stalled",
		"check what all the ranks share: storage, a server, a lock" },
	[CAUSE_RANKS_UNSEEN] = { "ranks_unseen", "look at the ranks that were not seen first" },
};
/* clang-format on */

const char *cause_name(enum cause cause)
{
	return causes[cause].name;
}

const char *cause_advice(enum cause cause)
{
	return causes[cause].advice;
}
