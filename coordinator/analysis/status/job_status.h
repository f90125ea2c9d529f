/* SPDX-License-Identifier: MIT */
/* What stage 7 concludes, and the parts of it that apply to one kind of capture or another. */
#pragma once

#include "coordinator/analysis/status/patience.h"

/** Why the job has its status. explain/headline.c puts each into words. */
enum status_reason {
	/* Moving */
	STATUS_MOVES,
	STATUS_IDLE,
	STATUS_HAS_STRAGGLERS,
	STATUS_JUST_STOPPED,
	/* Standing still */
	STATUS_STALLED,
	STATUS_FORMING,
	STATUS_PART_CANNOT_RESOLVE,
	STATUS_PART_UNCLEAR,
	STATUS_TOO_SHORT,
	STATUS_ONE_SAMPLE,
	STATUS_ALL_IN_KERNELS,
	STATUS_NOBODY_WAITS,
	STATUS_STEPS_LOOK_ALIKE,
	/* After a timeout */
	STATUS_TIMED_OUT,
	STATUS_TIMED_OUT_UNCLEAR,
	STATUS_DUMPS_UNFINISHED,
	STATUS_DUMPS_FINISHED,
	STATUS_RANK_FAILED,
	STATUS_CANCELLED,
	STATUS_STALL_REPORTED,
	STATUS_STACKS_ONLY,
	STATUS_STACKS_UNCLEAR,
	/* With no rank to judge by */
	STATUS_DENIED,
	STATUS_NONE_SURVIVED,
	STATUS_NO_RANKS,
	STATUS_RANKS_EXITED,
	STATUS_UNREADABLE,
	STATUS_REASON_COUNT,
};

struct job_status {
	const struct wait_graph *waits;
	const struct blame *blame;
	enum verdict_status status;
	enum status_reason reason;
	/* By rank. None is blamed if the status is healthy or unknown. */
	struct suspect *suspects;
	struct pause pause;		/* of the ranks that did not move, if @is_of_part */
	struct patience_limit patience; /* of a stall; all zeros where there is a proof */
	int64_t window_ns;
	bool is_of_part; /* other ranks moved */
	bool is_sure;	 /* looking for longer would not change it */
};

/** With VERDICT_UNKNOWN, every culprit becomes a suspect. */
void job_status_conclude(struct job_status *status, enum verdict_status result,
			 enum status_reason reason);

/* These are in stalled.c and timed_out.c. */

/** Conclude, for a job in which no rank moved: it is hung, stalled or idle, or that is unknown. */
void stalled_decide(struct job_status *status);

/**
 * The same while some ranks move: groups that do not need each other can hang one at a time.
 *
 * Return: false, with nothing concluded, if no part of the job has stood still for too long.
 */
bool stalled_decide_for_part(struct job_status *status);

/** Conclude from dumps, a log, or samples taken at a timeout. One moment of each rank is enough. */
void timed_out_decide(struct job_status *status);
