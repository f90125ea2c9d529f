/* SPDX-License-Identifier: MIT */
/*
 * Gather slots into jobs: which slot is each rank, and which ranks should be here.
 *
 * A missing rank counts as exited only if it is placed on this host, its launcher still runs, and
 * the launcher has no child that could be the rank. The variables of torchrun, DeepSpeed and srun
 * place ranks on any number of hosts; those of MPI and Ray only for a job on one. So does a group
 * that has formed, if its store is at a loopback address that no other host is connected to, or in
 * a file under /tmp, /var/tmp or /dev/shm.
 *
 * All loopback addresses count as one, together with their host and network namespace. Under
 * Kubernetes, the pod's namespace is part of a job's identity too.
 */
#pragma once

#include "node/discover/job_settings.h"
#include "node/discover/relatives.h"

struct local_job {
	struct job job;
	struct slot **ranks; /* the live ones, in order; at least one */
	uint32_t rank_count;
	struct rankset placed;	     /* those and the ones that should be here */
	const struct proc *launcher; /* or NULL */
	const struct proc *doubt;    /* a process that may be one of the missing ranks, or NULL */
	const struct proc *oldest;
	struct relative *relatives;
	uint32_t relative_count;
	struct setting_faults setting_faults;
	bool launcher_alive;
	bool communicates;
};

/**
 * Find the jobs among the processes of @table, whose traits have been read.
 *
 * Return: the jobs, oldest first, in the table's arena. A failure shows in that arena.
 */
struct local_job **jobs_find(struct proc_table *table, struct pod_owners *owners,
			     uint32_t *ret_count);
