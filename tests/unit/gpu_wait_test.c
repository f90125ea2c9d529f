// SPDX-License-Identifier: MIT
/* Ranks whose hosts run ahead of their GPUs. */
#include "tests/unit/trial.h"

#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define CONNECTING "ncclGroupEnd@libnccl.so.2 train@train.py:19"
#define LAUNCHING "cuLaunchKernelEx@libcuda.so.1 " CONNECTING
#define WATCHDOG "c10d::nccl2::ProcessGroupNCCL::timeoutWatchdog@libtorch_cuda.so"

#define STAGES_MAX 6
#define STEPS 6
#define GENERATED_JOBS 3000

static struct recorder *on_gpu(const char *operation, enum operation_state state)
{
	struct recorder *recorder = paused_in(operation);

	recorder->groups->backend = "nccl2";
	if (operation)
		recorder->groups->pending->state = state;
	return recorder;
}

static void add_syncing(uint32_t rank, const struct recorder *recorder)
{
	add((struct sketched){
		.rank = rank, .stack = SYNCING, .state = THREAD_RUNNING, .recorder = recorder });
}

static void add_reading(uint32_t rank, const struct recorder *recorder)
{
	add((struct sketched){
		.rank = rank, .stack = READING, .wait.kind = WAIT_FILE, .recorder = recorder });
}

static void add_with_blocked_watchdog(uint32_t rank, const char *stack, struct recorder *recorder)
{
	add((struct sketched){ .rank = rank,
			       .stack = stack,
			       .second_stack = WATCHDOG,
			       .second_wait.kind = WAIT_MUTEX,
			       .recorder = recorder });
}

static void start_in_all_reduce(uint32_t count, enum operation_state state)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < count; rank++)
		add_syncing(rank, on_gpu("all_reduce", state));
}

TEST(test_where_no_start_is_known_both_causes_are_named)
{
	start_in_all_reduce(4, OPERATION_ISSUED);
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->summary, "every member has issued all_reduce #11");
	assert_contains(verdict->next_step, "kernel");
	assert_contains(verdict->summary, "or the network may have stopped");
	assert_null(strstr(verdict->next_step, "network"));
}

TEST(test_a_rank_whose_start_is_unknown_is_not_taken_to_be_behind)
{
	start_in_all_reduce(3, OPERATION_STARTED);
	add_syncing(3, on_gpu("all_reduce", OPERATION_ISSUED));
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->summary, "has issued");
}

TEST(test_gpus_that_have_all_begun_point_to_the_network)
{
	start_in_all_reduce(4, OPERATION_STARTED);
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->next_step, "check the network");
}

TEST(test_a_long_kernel_on_every_gpu_is_no_hang)
{
	start_in_all_reduce(4, OPERATION_QUEUED);
	job->info.patience.base_ns = 0;
	expect(VERDICT_STALLED, "operation_stuck", "");
}

TEST(test_kernels_that_near_the_timeout_are_a_hang)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct recorder *recorder = on_gpu("all_reduce", OPERATION_QUEUED);

		recorder->groups->pending->timeout_ms = 55000;
		add_syncing(rank, recorder);
	}
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->summary, "no GPU has begun it");
}

TEST(test_a_kernel_may_wait_for_a_host_that_is_held_up)
{
	start_in_all_reduce(2, OPERATION_STARTED);
	add_syncing(2, on_gpu("all_reduce", OPERATION_QUEUED));
	add_reading(3, on_gpu(NULL, 0));
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_gpus_in_unrecorded_work_wait_for_the_host_that_is_held_up)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 3; rank++)
		add_syncing(rank, on_gpu(NULL, 0));
	add_reading(3, on_gpu(NULL, 0));
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_ranks_behind_a_cut_link_are_not_blamed)
{
	start_in_all_reduce(2, OPERATION_STARTED);
	for (uint32_t rank = 2; rank < 4; rank++) {
		struct recorder *recorder = on_gpu(NULL, 0);

		recorder->groups->last_issued = recorder->groups->last_finished = 11;
		sketch_issue(job, recorder, recorder->groups, "all_reduce")->state =
			OPERATION_STARTED;
		add_syncing(rank, recorder);
	}
	expect(VERDICT_HUNG, "operation_stuck", "");
}

TEST(test_a_stale_recorder_yields_to_what_the_others_have_finished)
{
	job = sketch_job(3);

	struct recorder *stale = on_gpu("all_reduce", OPERATION_QUEUED);
	struct operation *send = sketch_issue(job, stale, stale->groups, "send");

	stale->groups->last_issued--;
	send->kind = OPERATION_SEND;
	send->peer = 2;
	add_with_blocked_watchdog(0, CONNECTING, stale);
	for (uint32_t rank = 1; rank < 3; rank++) {
		struct recorder *recorder = on_gpu(NULL, 0);

		recorder->groups->last_issued = recorder->groups->last_finished = 11;
		if (rank == 2) {
			add_reading(rank, recorder);
			continue;
		}
		sketch_issue(job, recorder, recorder->groups, "all_reduce")->state =
			OPERATION_STARTED;
		add_syncing(rank, recorder);
	}
	expect(VERDICT_HUNG, "blocked_io", "2");
}

TEST(test_a_stale_recorder_blames_its_gpu_only_if_a_launch_blocks)
{
	start_in_all_reduce(3, OPERATION_STARTED);
	add_with_blocked_watchdog(3, CONNECTING, on_gpu("all_reduce", OPERATION_QUEUED));
	expect(VERDICT_HUNG, "operation_stuck", "");

	clean_up(NULL);
	start_in_all_reduce(3, OPERATION_STARTED);
	add_with_blocked_watchdog(3, LAUNCHING, on_gpu("all_reduce", OPERATION_QUEUED));
	expect(VERDICT_HUNG, "gpu_behind", "3");
}

TEST(test_a_rank_in_a_wait_of_rocm_waits_for_its_gpu)
{
	static const char *const stacks[] = {
		"hipStreamSynchronize@libamdhip64.so train@train.py:20",
		"hip::hipStreamSynchronize@libamdhip64.so train@train.py:20",
		"hipMemcpyWithStream@libamdhip64.so train@train.py:20",
		"hip::hipModuleLaunchKernel@libamdhip64.so train@train.py:20",
	};

	for_each_item(stack, &stacks[0], ARRAY_SIZE(stacks)) {
		clean_up(NULL);
		start_in_all_reduce(3, OPERATION_STARTED);
		add((struct sketched){ .rank = 3,
				       .stack = *stack,
				       .state = THREAD_RUNNING,
				       .recorder = on_gpu(NULL, 0) });
		expect(VERDICT_HUNG, "gpu_wait", "3");
	}
}

TEST(test_a_spinning_rank_without_native_frames_is_not_the_odd_one_out)
{
	start_in_all_reduce(2, OPERATION_STARTED);
	add((struct sketched){ .rank = 2,
			       .stack = "train@train.py:20",
			       .state = THREAD_RUNNING,
			       .recorder = on_gpu("all_reduce", OPERATION_STARTED) });
	add_syncing(3, on_gpu("broadcast", OPERATION_STARTED));
	expect(VERDICT_HUNG, "collective_mismatch", "3");
}

/* A pipeline in which, at each step, every stage exchanges with its neighbours in one batch. */
struct pipeline {
	uint32_t size, faulty;
	enum {
		STUCK_KERNEL,
		STUCK_HOST,
		CUT_LINK,
		FAULT_COUNT
	} fault;	      /* the link is to the next */
	uint32_t lead;	      /* of a host over its GPU, in steps */
	bool has_small_sends; /* which end without their receiver */
	bool flows_both_ways; /* else only from each stage to the next */
	bool knows_starts;
	uint32_t step[STAGES_MAX]; /* that each GPU has reached. The fault strikes in step 1. */
};

static bool has_begun(const struct pipeline *pipeline, uint32_t rank, uint32_t step)
{
	bool is_stuck = rank == pipeline->faulty && pipeline->fault != CUT_LINK && step;

	return !is_stuck && pipeline->step[rank] >= step;
}

static bool can_finish(const struct pipeline *pipeline, uint32_t rank)
{
	uint32_t step = pipeline->step[rank];
	bool needs_next = pipeline->flows_both_ways || !pipeline->has_small_sends;

	if (pipeline->fault == CUT_LINK && step && rank - pipeline->faulty <= 1)
		return false;
	return step < STEPS && has_begun(pipeline, rank, step) &&
	       (!rank || has_begun(pipeline, rank - 1, step)) &&
	       (rank + 1 == pipeline->size || !needs_next || has_begun(pipeline, rank + 1, step));
}

static void issue_transfer(struct recorder *recorder, enum operation_kind kind, uint32_t peer,
			   enum operation_state state, uint32_t first)
{
	struct comm_group *group = recorder->groups;
	struct operation *transfer =
		sketch_issue(job, recorder, group, kind == OPERATION_SEND ? "send" : "recv");

	group->last_issued--;
	transfer->kind = kind;
	transfer->peer = peer;
	transfer->state = state;
	transfer->joins_previous = group->pending_count - 1 > first;
}

static void add_stage(const struct pipeline *pipeline, uint32_t rank)
{
	struct recorder *recorder = on_gpu(NULL, 0);

	if (rank == pipeline->faulty && pipeline->fault == STUCK_HOST) {
		add_reading(rank, recorder);
		return;
	}
	for (uint32_t i = 0; i <= pipeline->lead; i++) {
		uint32_t first = recorder->groups->pending_count;
		enum operation_state state = !pipeline->knows_starts ? OPERATION_ISSUED
					     : !i && has_begun(pipeline, rank, pipeline->step[rank])
						     ? OPERATION_STARTED
						     : OPERATION_QUEUED;

		if (rank + 1 < pipeline->size)
			issue_transfer(recorder, OPERATION_SEND, rank + 1, state, first);
		if (rank)
			issue_transfer(recorder, OPERATION_RECV, rank - 1, state, first);
		if (rank && pipeline->flows_both_ways)
			issue_transfer(recorder, OPERATION_SEND, rank - 1, state, first);
		if (rank + 1 < pipeline->size && pipeline->flows_both_ways)
			issue_transfer(recorder, OPERATION_RECV, rank + 1, state, first);
	}
	add_syncing(rank, recorder);
}

TEST(test_batches_lead_to_the_stage_at_fault_and_to_no_other)
{
	for (unsigned int seed = 0; seed < GENERATED_JOBS; seed++) {
		unsigned int dice = seed;
		struct pipeline pipeline = { .size = 3 + rand_r(&dice) % (STAGES_MAX - 2) };

		pipeline.fault = rand_r(&dice) % FAULT_COUNT;
		pipeline.faulty = rand_r(&dice) % (pipeline.size - (pipeline.fault == CUT_LINK));
		pipeline.lead = rand_r(&dice) % 2;
		pipeline.has_small_sends = rand_r(&dice) % 2;
		pipeline.flows_both_ways = rand_r(&dice) % 2;
		pipeline.knows_starts = rand_r(&dice) % 2;
		for (uint32_t i = 0; i < 2 * STEPS * STAGES_MAX * pipeline.size; i++)
			pipeline.step[i % pipeline.size] +=
				can_finish(&pipeline, i % pipeline.size);

		job = sketch_job(pipeline.size);
		for (uint32_t rank = 0; rank < pipeline.size; rank++)
			add_stage(&pipeline, rank);
		verdict = sketch_judge(job);

		bool can_tell = pipeline.fault == STUCK_HOST ||
				(pipeline.fault == STUCK_KERNEL && pipeline.knows_starts);

		if (verdict->status != VERDICT_HUNG ||
		    rankset_size(&verdict->culprits) != can_tell ||
		    (can_tell && !rankset_contains(&verdict->culprits, pipeline.faulty)))
			fail_msg("seed %u: %s", seed, verdict->summary);
		clean_up(NULL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_where_no_start_is_known_both_causes_are_named),
		CASE(test_a_rank_whose_start_is_unknown_is_not_taken_to_be_behind),
		CASE(test_gpus_that_have_all_begun_point_to_the_network),
		CASE(test_a_long_kernel_on_every_gpu_is_no_hang),
		CASE(test_kernels_that_near_the_timeout_are_a_hang),
		CASE(test_a_kernel_may_wait_for_a_host_that_is_held_up),
		CASE(test_gpus_in_unrecorded_work_wait_for_the_host_that_is_held_up),
		CASE(test_ranks_behind_a_cut_link_are_not_blamed),
		CASE(test_a_stale_recorder_yields_to_what_the_others_have_finished),
		CASE(test_a_stale_recorder_blames_its_gpu_only_if_a_launch_blocks),
		CASE(test_a_rank_in_a_wait_of_rocm_waits_for_its_gpu),
		CASE(test_a_spinning_rank_without_native_frames_is_not_the_odd_one_out),
		CASE(test_batches_lead_to_the_stage_at_fault_and_to_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
