/* SPDX-License-Identifier: MIT */
/*
 * What Slurm's commands say about a job.
 *
 * Slurm has two IDs for some jobs. A task of an array is shown as "81230_4" and a component of a
 * heterogeneous job as "81234+1", but each also has a plain number, which is all that srun takes.
 * The last task of an array has the array's own number.
 *
 * A job's name is looked for among the user's jobs, or for root among all, and one that runs is
 * preferred. The requests were checked against the source of Slurm 25.11.
 */
#pragma once

#include "coordinator/via/engine.h"

/** A job has one, unless it is heterogeneous. */
struct slurm_component {
	const char *group; /* for --het-group, or NULL */
	const char *nodes; /* a host list */
	bool has_gpus;
};

struct slurm_job {
	const char *number; /* the leader's, which is SLURM_JOB_ID in the tasks of all components */
	const char *id;	    /* "81234" or "81230_4": it fits no other job */
	const char *state;
	uint32_t uid, gid;
	struct slurm_component *components;
	uint32_t component_count;
};

/** What follows the job in "81234", "81230_4" or "81234+1.0": "" or ".0". NULL for other text. */
const char *slurm_step_of(const char *text);

/**
 * Find the job with the ID or the name @text, in any state; or for NULL, the user's only running
 * one.
 *
 * Return: 0, -ENOENT, -ENOTUNIQ, or as engine_ask().
 */
int slurm_job_find(struct plan *plan, const char *text, struct slurm_job *ret);

/** Return: 0 if @job is running, -EINPROGRESS if it may yet run, or -ENOENT. */
int slurm_job_check_state(struct plan *plan, const struct slurm_job *job);

/**
 * Our environment, less what would filter the answers of Slurm's commands or shape a step.
 * @extra is one more "NAME=value", or NULL.
 */
char **slurm_environment(struct plan *plan, bool is_for_other_user, const char *extra);
