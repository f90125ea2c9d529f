// SPDX-License-Identifier: MIT
/*
 * Every rule that can make a rank a suspect, in order of precedence: the first to name a rank
 * keeps it. A row has the rule's constant after RULE_, its name in JSON and in
 * docs/reference/verdicts.md, its function, and the cause that it gives.
 *
 *   RULE        is called once. Its last column lists the rules that it yields to: it is left out
 *               if one of those has blamed a rank.
 *   CYCLE_RULE  is called for each cycle of waits in which no earlier rule has named a rank.
 *   SLOW_RULE   is called if some rank has moved. Its suspects count only if the job is not hung.
 */
#define AFTER_LOGGED (AFTER(LOGGED_XID) | AFTER(FIRST_FAILURE) | AFTER(REPORTED))
RULE(LOGGED_XID, "logged_xid", blame_logged_xids, CAUSE_GPU_FAULT, 0)
RULE(FIRST_FAILURE, "first_failure", blame_first_failure, CAUSE_FROM_THREADS, AFTER(LOGGED_XID))
RULE(REPORTED, "reported", blame_reported, CAUSE_FROM_THREADS, AFTER_LOGGED)

RULE(GPU_FAULT, "gpu_fault", blame_gpu_faults, CAUSE_GPU_FAULT, 0)
RULE(STOPPED_LINK, "stopped_link", blame_stopped_links, CAUSE_TRANSFER_STOPPED, AFTER(GPU_FAULT))
RULE(OWN_KERNEL, "own_kernel", blame_own_kernels, CAUSE_FROM_THREADS, AFTER(GPU_FAULT))

RULE(LEFT_BEHIND, "left_behind", blame_left_behind, CAUSE_FELL_BEHIND, AFTER(GPU_FAULT) | AFTER_LOGGED)
CYCLE_RULE(LOCK_HOLDER, "lock_holder", blame_lock_holders, CAUSE_LOCK_HELD_IN_WAIT)
CYCLE_RULE(RAISED, "raised", blame_raised, CAUSE_FROM_OPERATIONS)
CYCLE_RULE(NO_DEADLOCK, "no_deadlock", blame_no_deadlock, CAUSE_OPERATION_STUCK)
CYCLE_RULE(HELD_ELSEWHERE, "held_elsewhere", blame_held_elsewhere, CAUSE_FROM_THREADS)
CYCLE_RULE(POSTED, "posted_early", blame_posted_early, CAUSE_FROM_THREADS)
CYCLE_RULE(SKIPPED, "skipped_operation", blame_skipped_operation, CAUSE_FROM_OPERATIONS)
CYCLE_RULE(EXTRA, "extra_operation", blame_extra_operation, CAUSE_FROM_OPERATIONS)
CYCLE_RULE(MINORITY, "minority", blame_minority, CAUSE_FROM_OPERATIONS)
CYCLE_RULE(CYCLE_MEMBERS, "cycle_members", blame_cycle_members, CAUSE_FROM_OPERATIONS)

RULE(NONE_MISSING, "none_missing", blame_none_missing, CAUSE_OPERATION_STUCK,
     AFTER(GPU_FAULT) | AFTER_LOGGED)
RULE(LONE_WAITER, "lone_waiter", blame_lone_waiter, CAUSE_COLLECTIVE_MISMATCH, 0)
RULE(OTHER_END, "other_end", blame_other_ends, CAUSE_FROM_THREADS, 0)
RULE(UNFINISHED_COMMAND, "unfinished_command", blame_unfinished_command, CAUSE_FROM_THREADS,
     AFTER(OTHER_END))
RULE(AWAITED, "awaited", blame_awaited, CAUSE_FROM_THREADS, AFTER(LONE_WAITER) | AFTER_LOGGED)
RULE(UNSEEN, "unseen", blame_unseen, CAUSE_RANKS_UNSEEN, AFTER_LOGGED)
RULE(ODD_STACK, "odd_stack", blame_odd_stack, CAUSE_FROM_THREADS, AFTER_LOGGED)
RULE(NO_COMMANDS, "no_commands", blame_no_commands, CAUSE_DRIVER_STUCK, 0)
RULE(ALL_STALLED, "all_stalled", blame_all_stalled, CAUSE_ALL_STALLED,
     AFTER(OTHER_END) | AFTER(UNFINISHED_COMMAND))
#undef AFTER_LOGGED

SLOW_RULE(STRAGGLER, "straggler", blame_stragglers, CAUSE_STRAGGLER)
SLOW_RULE(LATE_GPU, "late_gpu", blame_late_gpus, CAUSE_STRAGGLER)
