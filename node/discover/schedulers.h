/* SPDX-License-Identifier: MIT */
/* The names by which people know a job: Slurm's, Kubernetes's, Ray's and the launcher's own. */
#pragma once

#include "node/discover/traits.h"
#include "protocol/capture.h"

#define POD_NAME_MAX 254

/** Give @job a copy of @id, which may be NULL, as its ID or else as an alias. */
void job_add_id(struct job *job, struct arena *arena, const char *id);

/** Give @job the IDs in @traits that it lacks. The outermost scheduler's becomes @job->id. */
void schedulers_name_job(const struct traits *traits, struct arena *arena, struct job *job);

/** The ID of a Ray worker's job. NULL if the worker was started before any job needed it. */
const char *ray_job(const struct variables *variables);

/** The Kubernetes job's name as far as the pod's name shows it, written to @ret; or NULL. */
const char *kubernetes_job(const struct traits *traits, char ret[POD_NAME_MAX]);
