/* SPDX-License-Identifier: MIT */
/* A sketched job whose ranks wait for their GPUs, with the ends of their links through the network.
 */
#pragma once

#include "tests/unit/trial.h"

#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define LINKED_RANKS_MAX 8
#define FINISHED 10 /* collectives, before the one that is unfinished */
#define BASE 240    /* steps that those took on each link */
#define STEPS 24    /* of the next */

static struct linked_rank {
	struct communicator own[2]; /* of all ranks; the second only counts if it has a size */
	uint64_t launched[COUNTED_KINDS];
	struct gpu_state rounds[SKETCH_ROUNDS];
	struct sketched process;
} linked[LINKED_RANKS_MAX];

static inline struct recorder *paused_on_gpu(uint64_t finished, uint32_t pending_count)
{
	struct recorder *recorder = sketch_recorder(job, 47, 0.9);
	struct comm_group *world = sketch_group(job, recorder, "0", finished);

	world->backend = "nccl";
	while (pending_count--)
		sketch_issue(job, recorder, world, "all_reduce");
	return recorder;
}

/* Each rank has issued one all_reduce more than has finished, and has no ends yet. */
static inline void start_linked(uint32_t rank_count)
{
	clean_up(NULL);
	job = sketch_job(rank_count);
	for (uint32_t rank = 0; rank < rank_count; rank++) {
		struct linked_rank *one = &linked[rank];

		*one = (struct linked_rank){
			.own[0] = { .hash = 77,
				    .launched = one->launched,
				    .launched_count = COUNTED_KINDS,
				    .rank = rank,
				    .size = rank_count,
				    .kernels = FINISHED + 1,
				    .collectives = FINISHED + 1,
				    .has_all_ends = true,
				    .is_from_memory = true },
			.launched[COUNTED_ALL_REDUCE] = FINISHED + 1,
			.process = { .rank = rank,
				     .stack = SYNCING,
				     .state = THREAD_RUNNING,
				     .gpu = one->rounds,
				     .gpu_changes = true,
				     .recorder = paused_on_gpu(FINISHED, 1) },
		};
		for_each_item(state, &one->rounds[0], SKETCH_ROUNDS)
			*state = (struct gpu_state){ .communicators = one->own,
						     .communicator_count = 1 };
	}
}

/* An end in the unfinished collective. The next one for @own may move it. */
static inline struct link_end *add_end(struct communicator *own, bool is_send, uint32_t peer,
				       uint32_t by_gpu, uint32_t offered, uint32_t completed)
{
	struct link_end *end = arena_append(&job->arena, own->ends, own->end_count);

	require(end);
	*end = (struct link_end){ .adapter = arena_printf(&job->arena, "mlx5_%u", own->rank),
				  .base = BASE,
				  .sequence = FINISHED + 1,
				  .step_count = STEPS,
				  .by_gpu = by_gpu,
				  .offered = offered,
				  .completed = completed,
				  .rank = own->rank,
				  .peer = peer,
				  .slice = 2,
				  .is_send = is_send,
				  .is_untouched = is_send && !by_gpu };
	return end;
}

/* Give @rank a first communicator of its own in @round, which begins as a copy of the usual one. */
static inline struct communicator *in_round(uint32_t rank, uint32_t round)
{
	struct communicator *copy = arena_new(&job->arena, struct communicator, 1);

	require(copy && codec_copy(&communicator_codec, linked[rank].own, &job->arena, copy) == 0);
	linked[rank].rounds[round].communicators = copy;
	return copy;
}

static inline void add_linked(void)
{
	for_each_item(one, &linked[0], job->info.job.world_size) {
		for_each_item(state, &one->rounds[0], SKETCH_ROUNDS)
			state->communicator_count += one->own[1].size > 0;
		add(one->process);
	}
}

/* The links that the verdict names, as in "1>2 3>0". */
static inline const char *named_links(void)
{
	const char *text = "";

	for_each_item(finding, verdict->findings, verdict->finding_count)
		for_each_item(link, finding->links, finding->link_count)
			text = arena_printf(&verdict->arena, "%s%s%u>%u", text, *text ? " " : "",
					    link->from.rank, link->to.rank);
	return text;
}

static inline void expect_named(const char *links, const char *culprits)
{
	add_linked();
	verdict = sketch_judge(job);
	if (strcmp(named_links(), links) != 0 || strcmp(sketch_culprits(verdict), culprits) != 0)
		fail_msg("not links \"%s\" and culprits \"%s\" but \"%s\" and \"%s\": %s", links,
			 culprits, named_links(), sketch_culprits(verdict), verdict->summary);
}
