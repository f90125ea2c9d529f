// SPDX-License-Identifier: MIT
/* A GPU that comes late to its collectives, and jobs that only look as if they had one. */
#include <sys/param.h>

#include "tests/unit/links.h"

#define RANKS 4
#define HEALTHY_JOBS 1000
#define STEPS_MAX 128

/* In @round, @rank has posted the @number'th collective of the capture. */
static struct communicator *place(uint32_t rank, uint32_t round, uint32_t number, bool is_inside)
{
	struct communicator *own = in_round(rank, round);
	struct link_end *end = add_end(own, true, (rank + 1) % own->size, 2 * is_inside, 0, 0);

	end->base += (uint64_t)number * STEPS;
	end->sequence += number;
	own->kernels += number;
	linked[rank].process.recorder = NULL;
	return own;
}

/* Each round finds another collective. The ranks in the bits of @late have not begun it. */
static void start_with_late(uint32_t rank_count, uint32_t late)
{
	start_linked(rank_count);
	for (uint32_t round = 0; round < SKETCH_ROUNDS; round++)
		for (uint32_t rank = 0; rank < rank_count; rank++)
			place(rank, round, round, !(late >> rank & 1));
}

static void expect_status(enum verdict_status status, const char *culprits)
{
	expect_named("", culprits);
	assert_string_equal(verdict_status_name(verdict->status), verdict_status_name(status));
}

TEST(test_gpu_that_is_late_for_every_collective_is_the_straggler)
{
	start_with_late(RANKS, 1 << 2);
	expect_status(VERDICT_SLOW, "2");
	assert_string_equal(verdict->findings->rule, "late_gpu");
}

TEST(test_late_gpus_of_one_host_are_only_suspects)
{
	start_with_late(LINKED_RANKS_MAX, 1 << 2 | 1 << 3);
	expect_status(VERDICT_SLOW, "");
	assert_int_equal(rankset_size(&verdict->findings->ranks), 2);
}

TEST(test_gpus_that_all_compute_between_collectives_are_healthy)
{
	start_with_late(RANKS, 0xf);
	expect_status(VERDICT_HEALTHY, "");
}

TEST(test_gpus_that_take_turns_at_being_late_are_healthy)
{
	start_linked(RANKS);
	for (uint32_t round = 0; round < SKETCH_ROUNDS; round++)
		for (uint32_t rank = 0; rank < RANKS; rank++)
			place(rank, round, round, rank != round % RANKS);
	expect_status(VERDICT_HEALTHY, "");
}

TEST(test_gpu_that_is_late_once_for_long_is_no_straggler)
{
	start_linked(RANKS);
	for (uint32_t round = 0; round < SKETCH_ROUNDS; round++)
		for (uint32_t rank = 0; rank < RANKS; rank++)
			place(rank, round, round == SKETCH_ROUNDS - 1, rank != 2);
	expect_status(VERDICT_HEALTHY, "");
}

TEST(test_gpu_that_waits_in_a_receive_before_its_collective_is_no_straggler)
{
	start_with_late(RANKS, 1 << 2);
	for_each_item(gpu, &linked[2].rounds[0], SKETCH_ROUNDS)
		add_end(gpu->communicators, false, 1, 0, 2, 0)->sequence = 0;
	expect_status(VERDICT_HEALTHY, "");
}

static uint32_t pick(unsigned int *random, uint32_t count)
{
	return (rand_r(random) >> 4) % count;
}

/* Like GPUs compute for up to 30% longer by chance, and are sampled up to 20 ms apart. */
static void play_healthy_job(unsigned int random)
{
	uint32_t rank_count = 2 + pick(&random, LINKED_RANKS_MAX - 1);
	uint32_t compute_ms = 50 + pick(&random, 1500), exchange_ms = 1 + pick(&random, compute_ms);
	uint32_t begins_ms[STEPS_MAX][LINKED_RANKS_MAX], ends_ms[STEPS_MAX + 1] = { 0 };
	uint32_t start_ms = pick(&random, compute_ms + exchange_ms);

	for (uint32_t step = 0; step < STEPS_MAX; step++) {
		for_each_item(begin_ms, &begins_ms[step][0], rank_count) {
			*begin_ms = ends_ms[step] + compute_ms + pick(&random, compute_ms * 3 / 10);
			ends_ms[step + 1] = MAX(ends_ms[step + 1], *begin_ms + exchange_ms);
		}
	}
	start_linked(rank_count);
	for (uint32_t round = 0; round < SKETCH_ROUNDS; round++) {
		for (uint32_t rank = 0; rank < rank_count; rank++) {
			uint32_t step = 0, now_ms = start_ms + pick(&random, 20) +
						    round * (SKETCH_WINDOW_NS / NS_PER_MS) /
							    (SKETCH_ROUNDS - 1);

			while (step < STEPS_MAX - 1 && ends_ms[step + 1] <= now_ms)
				step++;
			place(rank, round, step, now_ms >= begins_ms[step][rank]);
		}
	}
}

TEST(test_healthy_job_is_almost_never_called_slow)
{
	uint32_t wrong_count = 0;

	for (uint32_t seed = 0; seed < HEALTHY_JOBS; seed++) {
		play_healthy_job(seed * 2654435761U);
		add_linked();
		verdict = sketch_judge(job);
		assert_true(verdict->status == VERDICT_HEALTHY || verdict->status == VERDICT_SLOW);
		wrong_count += verdict->status == VERDICT_SLOW;
	}
	assert_in_range(wrong_count, 0, HEALTHY_JOBS / 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_gpu_that_is_late_for_every_collective_is_the_straggler),
		CASE(test_late_gpus_of_one_host_are_only_suspects),
		CASE(test_gpus_that_all_compute_between_collectives_are_healthy),
		CASE(test_gpus_that_take_turns_at_being_late_are_healthy),
		CASE(test_gpu_that_is_late_once_for_long_is_no_straggler),
		CASE(test_gpu_that_waits_in_a_receive_before_its_collective_is_no_straggler),
		CASE(test_healthy_job_is_almost_never_called_slow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
