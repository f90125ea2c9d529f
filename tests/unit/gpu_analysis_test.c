// SPDX-License-Identifier: MIT
#include "coordinator/analysis/gpu_profile.h"
#include "tests/unit/sketch.h"

#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define SLEEPING "nanosleep@libc.so.6 load@data.py:7 train@train.py:18"
#define RANKS 8
#define STEP_OPERATIONS 6
#define OPERATIONS (4 * STEP_OPERATIONS)
#define GENERATED_JOBS 3000

static struct capture *job;
static struct verdict *verdict;

static int clean_up(void **state _unused_)
{
	verdict_destroy(take_ptr(verdict));
	capture_destroy(take_ptr(job));
	return 0;
}

static struct gpu_state *new_gpu(void)
{
	struct gpu_state *gpu = arena_new(&job->arena, struct gpu_state, 1);

	require(gpu && arena_append(&job->arena, gpu->devices, gpu->device_count));
	gpu->devices->address = "0000:3b:00";
	gpu->driver = DRIVER_ANSWERED;
	return gpu;
}

static struct communicator *join(struct gpu_state *gpu, uint64_t name, uint32_t size)
{
	require(arena_append(&job->arena, gpu->communicators, gpu->communicator_count));

	struct communicator *own = &gpu->communicators[gpu->communicator_count - 1];

	*own = (struct communicator){ .hash = name << 32,
				      .launched = arena_new(&job->arena, uint64_t, COUNTED_KINDS),
				      .launched_count = COUNTED_KINDS,
				      .size = size,
				      .is_from_memory = true };
	require(own->launched);
	return own;
}

static struct gpu_state *having_launched(uint64_t count)
{
	struct gpu_state *gpu = new_gpu();

	join(gpu, 1, 4)->launched[COUNTED_ALL_REDUCE] = count;
	gpu->communicators->kernels = count;
	return gpu;
}

static void add_syncing(uint32_t rank, const struct gpu_state *gpu, const struct recorder *recorder)
{
	sketch_process(job, (struct sketched){ .rank = rank,
					       .stack = SYNCING,
					       .state = THREAD_RUNNING,
					       .gpu = gpu,
					       .recorder = recorder });
}

static void add_sleeping(uint32_t rank, const struct gpu_state *gpu)
{
	sketch_process(job, (struct sketched){ .rank = rank,
					       .stack = SLEEPING,
					       .wait.kind = WAIT_SLEEP,
					       .gpu = gpu });
}

/* A recorder whose NCCL group has an all_reduce unfinished, since 47 s. */
static struct recorder *paused(enum operation_state state)
{
	struct recorder *recorder = sketch_recorder(job, 47, 0.9);
	struct comm_group *world = sketch_group(job, recorder, "0", 10);

	world->backend = "nccl";
	sketch_issue(job, recorder, world, "all_reduce")->state = state;
	return recorder;
}

/* All four ranks are inside one collective, and rank 2 has @gpu. */
static void judge_all_inside(const struct gpu_state *gpu)
{
	for (uint32_t rank = 0; rank < 4; rank++)
		add_syncing(rank, rank == 2 ? gpu : new_gpu(), paused(OPERATION_ISSUED));
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_HUNG);
}

static struct gpu_state *with_xid(uint32_t code, int64_t age_s, bool names_process)
{
	struct gpu_state *gpu = new_gpu();

	require(arena_append(&job->arena, gpu->devices->xids, gpu->devices->xid_count));
	*gpu->devices->xids = (struct xid){ .text = "",
					    .time_ns = SKETCH_START_NS - age_s * NS_PER_S,
					    .code = code,
					    .names_process = names_process };
	return gpu;
}

TEST(test_a_gpu_that_has_not_begun_the_collective_is_behind)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++)
		add_syncing(rank, NULL, paused(rank == 2 ? OPERATION_QUEUED : OPERATION_STARTED));
	verdict = sketch_judge(job);
	assert_int_equal(verdict->cause, CAUSE_GPU_BEHIND);
	assert_string_equal(sketch_culprits(verdict), "2");
}

TEST(test_a_gpu_off_the_bus_is_blamed)
{
	job = sketch_job(4);
	judge_all_inside(with_xid(79, 40, false));
	assert_int_equal(verdict->cause, CAUSE_GPU_FAULT);
	assert_string_equal(sketch_culprits(verdict), "2");
	assert_contains(verdict->summary, "Xid 79, 45 s ago: it has fallen off the bus");
}

TEST(test_an_xid_that_the_job_has_outlived_blames_nobody)
{
	job = sketch_job(4);
	judge_all_inside(with_xid(48, 3600, true));
	assert_int_equal(verdict->cause, CAUSE_OPERATION_STUCK);
	assert_int_equal(verdict->culprits.range_count, 0);
	assert_contains(verdict->next_step, "check GPU 0000:3b:00");
}

TEST(test_the_xid_of_another_process_blames_nobody)
{
	job = sketch_job(4);
	judge_all_inside(with_xid(31, 40, false));
	assert_int_equal(verdict->culprits.range_count, 0);
}

TEST(test_a_fault_of_unknown_age_yields_to_a_host_that_is_held_up)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 3; rank++) {
		struct gpu_state *gpu = having_launched(9);

		gpu->devices->trouble = rank == 2 ? "GPU requires reset" : "";
		add_syncing(rank, gpu, NULL);
	}
	add_sleeping(3, having_launched(8));
	verdict = sketch_judge(job);
	assert_int_equal(verdict->cause, CAUSE_SLEEPING);
	assert_string_equal(sketch_culprits(verdict), "3");
	assert_int_equal(verdict->findings[verdict->finding_count - 1].cause, CAUSE_GPU_FAULT);
}

TEST(test_a_rank_that_a_full_queue_holds_up_is_not_blamed)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 3; rank++)
		add_syncing(rank, having_launched(9), NULL);
	sketch_process(job,
		       (struct sketched){ .rank = 3,
					  .stack = "cuEventRecord@libcuda.so.1 train@train.py:19",
					  .state = THREAD_RUNNING,
					  .gpu = having_launched(9) });
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_HUNG);
	assert_int_equal(verdict->culprits.range_count, 0);
}

TEST(test_still_counts_prove_nothing_where_only_nvlink_is_used)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct gpu_state *gpu = having_launched(9);

		gpu->communicators->kernels = 0;
		add_syncing(rank, gpu, NULL);
	}
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_UNKNOWN);
}

/* NCCL counts neither symmetric kernels nor broadcasts from several roots in one group. */
TEST(test_gpus_in_collectives_that_nccl_does_not_count_wait_for_the_host_that_is_held_up)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 3; rank++)
		add_syncing(rank, having_launched(9), NULL);
	add_sleeping(3, having_launched(9));
	verdict = sketch_judge(job);
	assert_int_equal(verdict->cause, CAUSE_SLEEPING);
	assert_string_equal(sketch_culprits(verdict), "3");
}

TEST(test_unequal_arguments_explain_nothing_while_a_host_is_held_up)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct gpu_call call = { "ncclBroadcast", rank == 1 ? "Byte[32]" : "Float[8]",
					 .communicator = UINT64_C(1) << 32, .sequence = 5 };
		struct gpu_trace trace = { .calls = &call, .call_count = 1 };

		sketch_process(job, (struct sketched){ .rank = rank,
						       .stack = rank < 3 ? SYNCING : SLEEPING,
						       .state = rank < 3 ? THREAD_RUNNING
									 : THREAD_SLEEPING,
						       .gpu = having_launched(rank < 3 ? 9 : 8),
						       .gpu_trace = &trace });
	}
	verdict = sketch_judge(job);
	assert_string_equal(sketch_culprits(verdict), "3");
}

TEST(test_the_verdict_waits_for_the_driver)
{
	job = sketch_job(4);

	struct gpu_state *gpu = new_gpu();

	gpu->driver = DRIVER_ASKED;
	judge_all_inside(gpu);
	assert_false(verdict->is_sure);
}

TEST(test_still_counts_prove_nothing_under_graphs)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct gpu_state *gpu = having_launched(9);

		gpu->communicators->is_in_graph = true;
		add_syncing(rank, gpu, NULL);
	}
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_UNKNOWN);
}

TEST(test_two_ranks_that_are_behind_may_wait_for_each_other)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++)
		add_syncing(rank, having_launched(rank < 2 ? 9 : 8), NULL);
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_HUNG);
	assert_int_equal(verdict->culprits.range_count, 0);
	assert_string_equal(rankset_text(&verdict->findings->ranks, &job->arena, 80), "2-3");
}

/* Ranks that differ only in these bits are members of one communicator. */
static const uint32_t communicator_bits[] = { 0x1, 0x6, 0x7, 0x2 };

enum fault {
	FAULT_KERNEL,
	FAULT_HOST,
	FAULT_NETWORK,
	FAULT_COUNT
};

/* A job whose hosts launch operations in order, and whose GPUs run them in order. */
struct simulation {
	struct step_operation {
		uint32_t communicator; /* the last is used only for sends and receives */
		enum counted_collective kind;
		bool is_awaited; /* the host waits for the GPU after it */
	} step[STEP_OPERATIONS];
	enum fault fault;
	uint32_t faulty_rank;
	uint32_t fault_at;
	uint32_t launched[RANKS];
	uint32_t finished[RANKS];
};

static bool host_waits_for_gpu(const struct simulation *run, uint32_t rank)
{
	uint32_t launched = run->launched[rank];

	return run->finished[rank] < launched &&
	       run->step[(launched - 1) % STEP_OPERATIONS].is_awaited;
}

static bool can_finish(const struct simulation *run, uint32_t rank)
{
	uint32_t at = run->finished[rank];
	uint32_t bits = communicator_bits[run->step[at % STEP_OPERATIONS].communicator];

	for (uint32_t peer = 0; peer < RANKS; peer++)
		if (!((peer ^ rank) & ~bits) &&
		    (run->launched[peer] <= at || run->finished[peer] < at ||
		     (peer == run->faulty_rank && at == run->fault_at)))
			return false;
	return true;
}

static void simulate(struct simulation *run)
{
	for (int turn = 0; turn < 2 * RANKS * OPERATIONS; turn++) {
		uint32_t rank = turn % RANKS;
		bool sleeps = run->fault == FAULT_HOST && rank == run->faulty_rank &&
			      run->launched[rank] == run->fault_at;

		run->launched[rank] += !sleeps && !host_waits_for_gpu(run, rank);
		run->finished[rank] += can_finish(run, rank);
	}
}

static void add_simulated(const struct simulation *run, uint32_t rank)
{
	struct gpu_state *gpu = new_gpu();

	for (uint32_t i = 0; i < ARRAY_SIZE(communicator_bits); i++) {
		uint32_t bits = communicator_bits[i];
		struct communicator *own =
			join(gpu, 1 + RANKS * i + (rank & ~bits), 1U << __builtin_popcount(bits));

		for (uint32_t at = 0; at < run->launched[rank]; at++) {
			const struct step_operation *operation = &run->step[at % STEP_OPERATIONS];

			own->launched[operation->kind] += operation->communicator == i &&
							  i + 1 < ARRAY_SIZE(communicator_bits);
		}
	}
	if (host_waits_for_gpu(run, rank))
		add_syncing(rank, gpu, NULL);
	else
		add_sleeping(rank, gpu);
}

static struct simulation generate(unsigned int seed)
{
	struct simulation run = { .fault = seed % FAULT_COUNT };

	for_each_item(operation, &run.step[0], STEP_OPERATIONS) {
		operation->communicator = rand_r(&seed) % ARRAY_SIZE(communicator_bits);
		operation->kind = COUNTED_ALL_GATHER + rand_r(&seed) % 3;
		operation->is_awaited = rand_r(&seed) % 2;
	}
	run.step[STEP_OPERATIONS - 1] = (struct step_operation){ 2, COUNTED_ALL_REDUCE, true };
	run.faulty_rank = rand_r(&seed) % RANKS;
	run.fault_at = STEP_OPERATIONS + rand_r(&seed) % STEP_OPERATIONS;
	return run;
}

TEST(test_counts_never_blame_an_innocent_rank)
{
	unsigned int convictions = 0;

	for (unsigned int seed = 0; seed < GENERATED_JOBS; seed++) {
		struct simulation run = generate(seed);

		simulate(&run);
		job = sketch_job(RANKS);
		for (uint32_t rank = 0; rank < RANKS; rank++)
			add_simulated(&run, rank);
		verdict = sketch_judge(job);

		bool is_right = run.fault != FAULT_NETWORK &&
				rankset_contains(&verdict->culprits, run.faulty_rank);

		if (rankset_size(&verdict->culprits) != is_right ||
		    verdict->status == VERDICT_HEALTHY)
			fail_msg("seed %u, fault %d in rank %u: %s", seed, run.fault,
				 run.faulty_rank, verdict->summary);
		convictions += is_right;
		clean_up(NULL);
	}
	assert_in_range(convictions, GENERATED_JOBS / 4, GENERATED_JOBS);
}

TEST(test_a_host_that_never_waits_for_its_gpu_is_the_straggler)
{
	_cleanup_(profile_destroyp) struct gpu_profile *profile = NULL;

	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct gpu_tally tallies[] = {
			{ "cuStreamSynchronize", "", .count = 9, .event = GPU_EVENT_SYNC,
			  .total_ns = (rank == 3 ? 50 : 700) * NS_PER_MS },
			{ "ncclAllReduce", "Float[8]", .count = 9, .event = GPU_EVENT_COLLECTIVE },
		};
		struct gpu_trace trace = { .from_ns = 0,
					   .to_ns = NS_PER_S,
					   .tallies = tallies,
					   .tally_count = 2,
					   .events = GPU_EVENTS_DEFAULT };

		sketch_process(job, (struct sketched){ .rank = rank, .gpu_trace = &trace });
	}
	require(profile_create(job, &profile) == 0);
	assert_contains(profile->straggler, "rank 3: its host waits for its GPU 5% of the time");
	/* Every sample covered the same second, which counts once. */
	assert_int_equal(profile->rows->timing.count, 4 * 9);
}

#define CASE(test) cmocka_unit_test_teardown(test, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_gpu_that_has_not_begun_the_collective_is_behind),
		CASE(test_a_gpu_off_the_bus_is_blamed),
		CASE(test_an_xid_that_the_job_has_outlived_blames_nobody),
		CASE(test_the_xid_of_another_process_blames_nobody),
		CASE(test_a_fault_of_unknown_age_yields_to_a_host_that_is_held_up),
		CASE(test_a_rank_that_a_full_queue_holds_up_is_not_blamed),
		CASE(test_still_counts_prove_nothing_where_only_nvlink_is_used),
		CASE(test_unequal_arguments_explain_nothing_while_a_host_is_held_up),
		CASE(test_gpus_in_collectives_that_nccl_does_not_count_wait_for_the_host_that_is_held_up),
		CASE(test_the_verdict_waits_for_the_driver),
		CASE(test_still_counts_prove_nothing_under_graphs),
		CASE(test_two_ranks_that_are_behind_may_wait_for_each_other),
		CASE(test_counts_never_blame_an_innocent_rank),
		CASE(test_a_host_that_never_waits_for_its_gpu_is_the_straggler),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
