/* SPDX-License-Identifier: MIT */
/*
 * The processes that work with a job's ranks, and are neither ranks nor below one: the drivers
 * that started them, and the helpers at which a wait may end.
 *
 * A driver started the ranks through multiprocessing, or started such a driver, or started the Ray
 * cluster with ray.init(). Helpers are a driver's other workers, the job's other Ray actors and
 * tasks, and a program that started all the ranks as new commands. That one counts as their driver
 * if a rank waits for it. They are captured only on hosts that have ranks.
 */
#pragma once

#include "node/discover/slots.h"

#define RELATIVES_MAX 256 /* of one job on one host; drivers come first */

struct relative {
	struct proc *proc;
	enum process_role role; /* PROCESS_DRIVER or PROCESS_HELPER */
};

/** Those of the @count @ranks of one job, in the table's arena. Every slot must have its job. */
struct relative *relatives_find(struct proc_table *table, struct slot *const *ranks, uint32_t count,
				uint32_t *ret_count);
