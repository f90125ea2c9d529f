/* SPDX-License-Identifier: MIT */
/*
 * Which ranks failed for a reason of their own, before any other rank was in trouble. After that,
 * ranks time out, lose their connections, and are killed by their launchers: all that is an echo.
 *
 * To fail is to raise, meet a CUDA error, log a fatal Xid or be killed. An exception after which
 * the rank went on is only quoted.
 */
#pragma once

#include "coordinator/logs/logged_ranks.h"

struct failures {
	const struct logged_ranks *ranks;
	const struct log_event *first_timeout; /* of any rank, or NULL */
	const struct log_event *first;	       /* the first failure, or NULL */
	const struct log_event *cancellation;  /* by the scheduler, or NULL */
	uint32_t waiter_count;		       /* ranks that timed out or lost a peer */
	bool has_timeout;		       /* of any kind */
};

/** Also give a traceback that names no rank to the one that its launcher says failed first. */
void failures_find(struct logged_ranks *ranks, struct arena *arena, struct failures *ret);

/** The failure of @rank, if it is the first or is like it; or NULL. */
const struct log_event *failures_of_rank(const struct failures *failures,
					 const struct logged_rank *rank);

/** The traceback that shows where @rank waited for others, or was interrupted; or NULL. */
const struct log_event *failures_find_wait(const struct logged_rank *rank);
