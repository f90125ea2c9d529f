/* SPDX-License-Identifier: MIT */
/* The cluster's jobs, put together from what each host last announced. */
#pragma once

#include "coordinator/hub/hosts/host_table.h"

#define JOB_TABLE_BYTES_MAX (512 << 20)

struct job_part {
	struct node *node;
	struct rankset ranks;
};

struct cluster_job {
	struct listed_job listed; /* its ranks and its hosts are those whose agents are up */
	struct job_part *parts; /* those too, and those of lost hosts that no other has replaced */
	uint32_t part_count;
};

struct job_table {
	struct arena arena;
	struct cluster_job *jobs; /* each is on at least one host that is up */
	uint32_t job_count;
	uint32_t lost_count; /* of hosts */
};

/**
 * List the jobs of @uid, or of ANY_USER, that are in @namespaces. It points to nodes, so do not
 * keep it over a turn of the loop. Call job_table_deinit() even after a failure.
 */
int job_table_init(struct job_table *job_table, const struct host_table *host_table, uint32_t uid,
		   const char *namespaces, struct error *err);
void job_table_deinit(struct job_table *job_table);

/**
 * The job that answers to @text, or for "" the only job.
 *
 * Return: 0, -ENOENT or -ENOTUNIQ, both with the jobs that there are in @err.
 */
int job_table_pick(struct job_table *job_table, const char *text, struct error *err,
		   const struct cluster_job **ret);

/** True if every rank that the job should have is on one of its parts. */
bool cluster_job_is_whole(const struct cluster_job *job);
