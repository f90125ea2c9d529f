/* SPDX-License-Identifier: MIT */
/*
 * Merges the hosts' timeout captures into one incident.
 *
 * Each host hands in a capture from before the timeout, and a fresh one. The incident holds the
 * former, and its report names the ranks that were captured only afterwards.
 */
#pragma once

#include "coordinator/analysis/rank_position.h"
#include "coordinator/watch/watch_context.h"

/**
 * Unless it @has_succeeded, the captures from around @time_ns have to be merged again. @position is
 * where the job was before the timeout, or NULL if no capture told of one.
 */
typedef void (*timeout_incident_callback)(void *context, int64_t time_ns, bool has_succeeded,
					  const struct rank_position *position);

/**
 * Merge the stored timeout captures of @job from around @time_ns. They join an incident of that
 * time, or else open one. Call it again when more have come.
 *
 * @job must last until the callback, which comes on a later turn of the loop. Return: 0 or -ENOMEM.
 */
int timeout_incident_start(struct watch_context *shared, const struct job *job, int64_t time_ns,
			   timeout_incident_callback callback, void *context);

/** The same at once, from @records in memory, of which there is at least one. It needs no disk. */
struct rank_position timeout_incident_merge(struct watch_context *shared, const struct job *job,
					    struct stored_timeout_capture *records, uint32_t count);
