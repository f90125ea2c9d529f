/* SPDX-License-Identifier: MIT */
/*
 * The replies of a host of a large job, derived from a real capture of job.py.
 *
 * A host is one tensor-parallel group of eight. The first half of the hosts are the first stage of
 * the pipeline, and the rest the second. One pair of hosts is like the replica with the culprit,
 * and all others like the one that waits for it. Each rank has its own groups' names, members and
 * communicators, and its own IDs, addresses, counters and times.
 */
#pragma once

#include "base/index.h"
#include "protocol/message.h"

#define MODEL_RANKS 8

struct model {
	struct capture *capture;
	const struct process *ranks[MODEL_RANKS];
	struct excerpts sources; /* of all its processes */
	struct index lists;	 /* of members, as they are needed */
	uint32_t host_count;
	int64_t age_ns; /* how much longer the job has hung than the real one had */
};

/** Print @err, or for NULL the errno, and exit if @result is not 0. */
static inline void model_check(int result, const struct error *err)
{
	if (!result)
		return;
	fprintf(stderr, "simulate: %s\n", err && *err->message ? err->message : strerror(-result));
	exit(EXIT_CODE_FAILED);
}

void model_load(struct model *model, const char *path, uint32_t host_count, int64_t age_ns);

const char *model_host_name(struct arena *arena, uint32_t host);
struct found_job model_job(const struct model *model, struct arena *arena, uint32_t host);

/**
 * Encode what a host replies to @order, as the agent does, into 1 + schedule_round_count() buffers:
 * what comes before the first round, which may be nothing, and then each round.
 */
void model_replies(struct model *model, uint32_t host, const struct capture_order *order,
		   msgpack_sbuffer *ret);

/** Encode the answer to @fetch. */
void model_entries(const struct model *model, uint32_t request, const struct fetch *fetch,
		   msgpack_sbuffer *ret);
