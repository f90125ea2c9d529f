/* SPDX-License-Identifier: MIT */
/* Which hosts a capture goes to. Each of these fills a plan's targets, allocating in @arena. */
#pragma once

#include "coordinator/hub/hosts/job_table.h"
#include "coordinator/hub/requests/capture_request.h"

/** The host called @name, or for "" the only one. Return: 0, -ENOENT or -ENOTUNIQ. */
int targets_find_host(const struct host_table *host_table, const char *name, struct error *err,
		      struct node **ret);

/** The one host that the plan's selector is for. */
int targets_of_host(const struct host_table *host_table, struct arena *arena, struct error *err,
		    struct capture_plan *plan);

/** The hosts of the selector's rank map. */
int targets_of_rank_map(const struct host_table *host_table, struct arena *arena, struct error *err,
			struct capture_plan *plan);

/**
 * The hosts of @job, which becomes the plan's. If some of its ranks are on none of them, also the
 * hosts that have never been able to say what they run, and those that have just stopped running
 * it.
 */
int targets_of_job(const struct host_table *host_table, const struct cluster_job *job,
		   struct arena *arena, struct error *err, struct capture_plan *plan);

/** Refuse a @plan that is limited to namespaces and has a host with no job in them. */
int targets_check_namespaces(const struct capture_plan *plan, struct arena *arena,
			     struct error *err);
