/* SPDX-License-Identifier: MIT */
/*
 * Every cause that a verdict can give: its constant, its name in JSON and in docs/causes.md, its
 * enum cause_trait bits, and what to do about it. Only the names are ever stored.
 */
/* clang-format off */
CAUSE(CAUSE_NONE, "none", 0, "")
CAUSE(CAUSE_IDLE, "idle", 0, "")
CAUSE(CAUSE_UNDETERMINED, "undetermined", 0, "")
CAUSE(CAUSE_STRAGGLER, "straggler", 0,
      "find why that line takes longer here than on the other ranks: compare their input")

CAUSE(CAUSE_EXCEPTION, "exception", 0,
      "fix the exception that its log ends with; after an error, a rank should exit without waiting")

/* A rank waits for nobody */
CAUSE(CAUSE_RANK_EXITED, "rank_exited", TRAIT_MAY_FOLLOW_ERROR,
      "read the end of that rank's log; with no error there, look for an early exit or return in "
      "the code, and for an OOM kill in the kernel log of its host")
CAUSE(CAUSE_RANK_STOPPED, "rank_stopped", 0, "find what stopped it, and resume it")
CAUSE(CAUSE_GIL_DEADLOCK, "gil_deadlock", 0,
      "restart the job; release the GIL before taking that lock")
CAUSE(CAUSE_THREAD_DEADLOCK, "thread_deadlock", 0,
      "restart the job; take those locks in the same order everywhere")
CAUSE(CAUSE_LOADER_STUCK, "loader_stuck", TRAIT_MAY_FOLLOW_ERROR,
      "check the worker's line; a lock that was held during fork needs the spawn method")
CAUSE(CAUSE_CHILD_STUCK, "child_stuck", TRAIT_MAY_FOLLOW_ERROR,
      "check the child's line, and give the wait for it a timeout")
CAUSE(CAUSE_STUCK_AT_EXIT, "stuck_at_exit", TRAIT_MAY_FOLLOW_ERROR,
      "find why it left before the others; a thread or an exit hook keeps it from ending")
CAUSE(CAUSE_AWAITING_INPUT, "awaiting_input", 0, "remove the breakpoint or prompt at that line")
CAUSE(CAUSE_BLOCKED_IO, "blocked_io", 0, "check the storage and the kernel log of its host")
CAUSE(CAUSE_BLOCKED_NETWORK, "blocked_network", 0,
      "check the server that it talks to, and give the call a timeout")
CAUSE(CAUSE_AWAITING_PROCESS, "awaiting_process", TRAIT_MAY_FOLLOW_ERROR,
      "find why the process that it waits for does not answer")
CAUSE(CAUSE_AWAITING_COROUTINE, "awaiting_coroutine", TRAIT_MAY_FOLLOW_ERROR,
      "find what should end that await")
CAUSE(CAUSE_LOCK_WAIT, "lock_wait", TRAIT_MAY_FOLLOW_ERROR,
      "find what holds that lock or should set that event: a caller shown above, or a thread that "
      "has died")
CAUSE(CAUSE_BUSY, "busy", 0,
      "if that line can take this long, wait and look again; if not, check its loop")
CAUSE(CAUSE_SLEEPING, "sleeping", TRAIT_MAY_FOLLOW_ERROR,
      "find what that line is polling for")
CAUSE(CAUSE_GPU_WAIT, "gpu_wait", TRAIT_MAY_BE_HARDWARE,
      "check the kernels that it launched before that line; `hangdx run --kernels` would name one")
CAUSE(CAUSE_GPU_BEHIND, "gpu_behind", TRAIT_MAY_BE_HARDWARE,
      "check the kernels that it launched before that point; `hangdx run --kernels` would name one")
CAUSE(CAUSE_KERNEL_STUCK, "kernel_stuck", TRAIT_MAY_BE_HARDWARE,
      "check that kernel and its inputs")
CAUSE(CAUSE_GPU_FAULT, "gpu_fault", TRAIT_MAY_BE_HARDWARE,
      "read the kernel log of its host; restart without that GPU unless a kernel was at fault")
CAUSE(CAUSE_FELL_BEHIND, "fell_behind", TRAIT_MAY_BE_HARDWARE,
      "check the network port of its host, and its GPU if it has one")
CAUSE(CAUSE_NEVER_ENTERED, "never_entered", 0,
      "read that rank's log; `hangdx snapshot` on a live job shows where it is")

/* Ranks wait for each other */
CAUSE(CAUSE_LOCK_HELD_IN_WAIT, "lock_held_in_wait", 0,
      "release the lock before waiting for other ranks")
CAUSE(CAUSE_COLLECTIVE_MISMATCH, "collective_mismatch", TRAIT_MAY_FOLLOW_ERROR,
      "find the branch or loop count that differs between ranks before those lines")
CAUSE(CAUSE_SIZE_MISMATCH, "size_mismatch", TRAIT_MAY_FOLLOW_ERROR,
      "make every rank pass the same type and number of elements")
CAUSE(CAUSE_WAIT_CYCLE, "wait_cycle", TRAIT_MAY_FOLLOW_ERROR,
      "check the order, peers and tags of the sends and receives at those lines")

/* No rank is blamed */
CAUSE(CAUSE_OPERATION_STUCK, "operation_stuck", TRAIT_BLAMES_NO_RANK | TRAIT_MAY_BE_HARDWARE, "")
CAUSE(CAUSE_TRANSFER_STOPPED, "transfer_stopped", TRAIT_BLAMES_NO_RANK | TRAIT_MAY_BE_HARDWARE,
      "check the network between those two ranks")
CAUSE(CAUSE_ALL_STALLED, "all_stalled", TRAIT_BLAMES_NO_RANK,
      "check what all the ranks share: storage, a server, a lock")
CAUSE(CAUSE_DRIVER_STUCK, "driver_stuck", TRAIT_BLAMES_NO_RANK | TRAIT_MAY_FOLLOW_ERROR,
      "find what the driver waits for at that line")
CAUSE(CAUSE_AWAITING_NODES, "awaiting_nodes", TRAIT_BLAMES_NO_RANK,
      "check that torchrun runs on every node, with the same address, port and --rdzv-id")
CAUSE(CAUSE_RANKS_UNSEEN, "ranks_unseen", TRAIT_BLAMES_NO_RANK,
      "look at the ranks that were not seen first")
/* clang-format on */
