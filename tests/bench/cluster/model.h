/* SPDX-License-Identifier: MIT */
/*
 * The replies of a host of a large job, derived from a real capture of eight ranks in which one is
 * to blame. One host keeps that rank; on the others, a waiting rank stands in its place.
 */
#pragma once

#include "protocol/message.h"

#define MODEL_RANKS 8

struct model {
	struct capture *capture;
	const struct process *ranks[MODEL_RANKS];
	uint32_t culprit; /* among those */
	uint32_t host_count;
	uint64_t world_id; /* of the member list of all ranks */
};

/** Print @err, or for NULL the errno, and exit if @result is not 0. */
static inline void model_check(int result, const struct error *err)
{
	if (!result)
		return;
	fprintf(stderr, "simulate: %s\n", err && *err->message ? err->message : strerror(-result));
	exit(EXIT_CODE_FAILED);
}

void model_load(struct model *model, const char *path, uint32_t host_count);

const char *model_host_name(struct arena *arena, uint32_t host);
struct found_job model_job(const struct model *model, struct arena *arena, uint32_t host);

/** Encode a host's MESSAGE_FOUND and then each round, into 1 + schedule_round_count() buffers. */
void model_replies(const struct model *model, uint32_t host, const struct schedule *schedule,
		   msgpack_sbuffer *ret);

/** Encode the answer to @fetch. */
void model_entries(const struct model *model, uint32_t request, const struct fetch *fetch,
		   msgpack_sbuffer *ret);
