// SPDX-License-Identifier: MIT
/*
 * Usage: enlarge IN RANKS CULPRIT HOST_PREFIX OUT
 *
 * Make the capture of a large job from a real one of tests/corpus/cases/mesh_stall.py with 4 ranks
 * and FAULTY_RANK=2. Each host gets 8 ranks, which are one tp group. Every rank is a copy of the
 * real one that is in the same state, with IDs and groups of its own.
 */
#include "base/hash.h"
#include "base/text.h"
#include "protocol/capture_file.h"

#define HOST_RANKS 8
#define ROUNDS 2 /* which is all that an old stall gets */
#define REAL_BYSTANDER 0
#define REAL_CULPRIT 2
#define REAL_PARTNER 3

struct enlarger {
	const struct capture *real;
	struct capture *large;
	uint32_t world_size, culprit;
	uint64_t world_id, dp_ids[HOST_RANKS], tp_id;
};

static void check(bool is_done, const char *what)
{
	if (is_done)
		return;
	fprintf(stderr, "enlarge: cannot %s\n", what);
	exit(EXIT_CODE_FAILED);
}

static uint64_t add_members(struct capture *capture, uint32_t first, uint32_t step, uint32_t count)
{
	_cleanup_(freep) uint32_t *ranks = calloc(count, sizeof(*ranks));

	check(ranks, "list a group");
	for (uint32_t i = 0; i < count; i++)
		ranks[i] = first + i * step;

	const struct members *members = dictionary_add_members(
		&capture->dictionary, &(struct members){ .ranks = ranks, .count = count });

	check(members, "add a group");
	return members->id;
}

static const struct process *model_of(const struct enlarger *enlarger, uint32_t rank)
{
	uint32_t wanted = rank == enlarger->culprit				? REAL_CULPRIT
			  : rank / HOST_RANKS == enlarger->culprit / HOST_RANKS ? REAL_PARTNER
										: REAL_BYSTANDER;
	const struct process *found = NULL;

	for_each_item(process, enlarger->real->processes, enlarger->real->process_count)
		if (process->role == PROCESS_RANK && process->rank == wanted)
			found = process;
	check(found && found->sample_count >= ROUNDS, "find the real ranks");
	return found;
}

static void regroup(const struct enlarger *enlarger, struct recorder *recorder, uint32_t rank)
{
	struct arena *arena = &enlarger->large->arena;

	for_each_item(group, recorder->groups, recorder->group_count) {
		group->members_id = enlarger->world_id;
		if (text_equal(group->description, "mesh_tp")) {
			group->name = arena_printf(arena, "%u", 1 + HOST_RANKS + rank / HOST_RANKS);
			group->members_id = enlarger->tp_id;
		} else if (text_equal(group->description, "mesh_dp")) {
			group->name = arena_printf(arena, "%u", 1 + rank % HOST_RANKS);
			group->members_id = enlarger->dp_ids[rank % HOST_RANKS];
		}
	}
}

static void add_rank(const struct enlarger *enlarger, uint32_t rank)
{
	const struct process *model = model_of(enlarger, rank);
	struct capture *large = enlarger->large;
	struct process process = *model;

	process.samples = NULL;
	process.sample_count = 0;
	process.rank = rank;
	process.host = rank / HOST_RANKS;
	process.pid = 1000 + hash_number(0, process.host) % 3000000 + rank % HOST_RANKS;

	int index = capture_add_process(large, &process);

	check(index >= 0, "add a rank");
	for (uint32_t round = 0; round < ROUNDS; round++) {
		struct sample sample;

		check(!codec_copy(&sample_codec,
				  &model->samples[round * (model->sample_count - 1) / (ROUNDS - 1)],
				  &large->arena, &sample),
		      "copy a sample");
		sample.round = round;
		for_each_item(thread, sample.threads, sample.thread_count)
			thread->tid =
				process.pid + (uint32_t)(thread - sample.threads) * HOST_RANKS;
		if (sample.recorder)
			regroup(enlarger, sample.recorder, rank);
		check(!capture_add_sample(large, index, &sample), "add a sample");
	}
}

static void add_host(struct enlarger *enlarger, const char *prefix, uint32_t first)
{
	struct capture *large = enlarger->large;
	struct host host = enlarger->real->hosts[0];

	host.name = arena_printf(&large->arena, "%s%03u", prefix, first / HOST_RANKS);
	host.ranks = (struct rankset){ &(struct rank_range){ first, first + HOST_RANKS - 1 }, 1 };
	check(capture_add_host(large, &host) >= 0, "add a host");
	enlarger->tp_id = add_members(large, first, 1, HOST_RANKS);
	for (uint32_t i = 0; i < HOST_RANKS; i++)
		add_rank(enlarger, first + i);
}

int main(int argc, char **argv)
{
	_cleanup_(capture_destroyp) struct capture *real = NULL, *large = NULL;
	struct error err = { 0 };
	uint64_t size = 0, culprit = 0;

	check(argc == 6 && !text_to_number(argv[2], RANKS_MAX, &size) && size >= HOST_RANKS &&
		      !text_to_number(argv[3], size - 1, &culprit) && size % HOST_RANKS == 0,
	      "read the arguments: IN RANKS CULPRIT HOST_PREFIX OUT");
	if (capture_file_load(argv[1], &err, &real))
		return error_print(&err);
	real->info.job.world_size = size;
	check(!capture_create(&real->info, &large), "start a capture");

	struct enlarger enlarger = { real, large, size, culprit,
				     .world_id = add_members(large, 0, 1, size) };

	for (const struct stack *stack = dictionary_next_stack(&real->dictionary, NULL); stack;
	     stack = dictionary_next_stack(&real->dictionary, stack))
		check(dictionary_add_stack(&large->dictionary, stack), "add a stack");
	for (uint32_t i = 0; i < HOST_RANKS; i++)
		enlarger.dp_ids[i] = add_members(large, i, HOST_RANKS, size / HOST_RANKS);
	for (uint32_t first = 0; first < size; first += HOST_RANKS)
		add_host(&enlarger, argv[4], first);
	return capture_file_save(large, argv[5], &err) ? error_print(&err) : EXIT_CODE_OK;
}
