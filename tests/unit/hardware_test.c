// SPDX-License-Identifier: MIT
/* Faults of GPUs that outlive their ranks, and network ports that stand out. */
#include "tests/unit/trial.h"

#define SYNCING "cuStreamSynchronize@libcuda.so.1 train@train.py:20"
#define RANKS 4
#define LOST_RANK 3
#define AS_IT_STOPPED_S 45 /* before the capture */
#define ACTION "GPU recovery action changed from "

static struct gpu_state *gpus[RANKS];

static const char *address_of(uint32_t gpu)
{
	return arena_printf(&job->arena, "0000:1%u:00", gpu);
}

static void start(void)
{
	clean_up(NULL);
	job = sketch_job(RANKS);
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		struct gpu_state *gpu = gpus[rank] = arena_new(&job->arena, struct gpu_state, 1);

		require(gpu && arena_append(&job->arena, gpu->devices, gpu->device_count) &&
			arena_append(&job->arena, gpu->ports, gpu->port_count));
		gpu->devices->address = address_of(rank);
		gpu->ports->name = arena_printf(&job->arena, "mlx5_%u:1", rank);
		gpu->ports->state = "ACTIVE";
	}
}

static struct recorder *paused(void)
{
	struct recorder *recorder = paused_in("all_reduce");

	recorder->groups->backend = "nccl";
	return recorder;
}

static void add_waiters(uint32_t count)
{
	for (uint32_t rank = 0; rank < count; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = SYNCING,
				       .state = THREAD_RUNNING,
				       .gpu = gpus[rank],
				       .recorder = paused() });
}

static struct gpu_device *log_xid(struct gpu_device *device, uint32_t code, int64_t age_s,
				  const char *text)
{
	require(device);
	arena_push(&job->arena, device->xids, device->xid_count,
		   (struct xid){ .text = text,
				 .time_ns = SKETCH_START_NS - age_s * NS_PER_S,
				 .code = code });
	return device;
}

/* On the job's last host. */
static struct gpu_device *log_on_host(uint32_t gpu, uint32_t code, int64_t age_s)
{
	struct host_gpus *known = &job->hosts[job->host_count - 1].gpus;
	struct gpu_device *device = arena_append(&job->arena, known->devices, known->device_count);

	log_xid(device, code, age_s, "")->address = address_of(gpu);
	return device;
}

static void remember(struct gpu_device *device, uint32_t rank)
{
	arena_push(&job->arena, device->ranks, device->rank_count, rank);
}

static bool says(const char *text)
{
	for_each_item(finding, verdict->findings, verdict->finding_count)
		for_each_item(line, finding->evidence, finding->evidence_count)
			if (strstr(line->text, text))
				return true;
	return false;
}

static void expect_only_a_mention(const char *culprits)
{
	expect(VERDICT_HUNG, "rank_exited", culprits);
	assert_true(says("on gpu001 logged Xid "));
	assert_null(strstr(verdict->next_step, "OOM"));
}

TEST(test_a_rank_that_died_as_the_only_free_gpu_failed_has_a_gpu_fault)
{
	start();
	add_waiters(3);
	log_on_host(LOST_RANK, 79, AS_IT_STOPPED_S);
	expect(VERDICT_HUNG, "gpu_fault", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_MEDIUM);
	assert_contains(verdict->summary, "0000:13:00 on gpu001, which no living rank has, has "
					  "failed: Xid 79, 45 s ago");
	assert_null(strstr(verdict->next_step, "OOM"));
}

TEST(test_a_dead_rank_is_tied_to_an_xid_by_its_pid_or_by_the_gpu_that_it_had)
{
	for (int by_pid = 0; by_pid < 2; by_pid++) {
		start();
		add_waiters(3);
		log_on_host(7, 79, AS_IT_STOPPED_S);
		if (by_pid)
			log_on_host(LOST_RANK, 31, AS_IT_STOPPED_S)->xids->rank_tag = LOST_RANK + 1;
		else
			remember(log_on_host(LOST_RANK, 48, AS_IT_STOPPED_S), LOST_RANK);
		expect(VERDICT_HUNG, "gpu_fault", "3");
		assert_contains(verdict->summary, "its GPU 0000:13:00 on gpu001 has failed");
	}
}

TEST(test_an_old_or_harmless_xid_says_nothing_of_a_dead_rank)
{
	for (int is_old = 0; is_old < 2; is_old++) {
		start();
		add_waiters(3);
		remember(log_on_host(LOST_RANK, is_old ? 79 : 74, is_old ? 3600 : AS_IT_STOPPED_S),
			 LOST_RANK);
		expect(VERDICT_HUNG, "rank_exited", "3");
		assert_false(says("Xid"));
	}
}

TEST(test_a_gpu_that_may_be_another_jobs_is_only_mentioned)
{
	for (int doubt = 0; doubt < 6; doubt++) {
		start();

		struct gpu_device *device = log_on_host(7, doubt ? 79 : 31, AS_IT_STOPPED_S);

		if (doubt == 1)
			device->xids->names_living = true;
		if (doubt == 2)
			log_on_host(6, 79, AS_IT_STOPPED_S);
		if (doubt == 3)
			gpus[0]->device_count = 0;
		if (doubt == 4)
			job->hosts->gpus.knows_all_ranks = true;
		if (doubt == 5)
			device->xids->time_ns += 600 * NS_PER_S;
		add_waiters(3);
		expect_only_a_mention("3");
	}
}

TEST(test_of_two_dead_ranks_neither_is_given_the_one_failed_gpu)
{
	start();
	add_waiters(2);
	log_on_host(LOST_RANK, 79, AS_IT_STOPPED_S);
	expect_only_a_mention("2-3");
}

TEST(test_a_rank_that_cannot_be_read_gets_its_xid_and_stays_a_suspect)
{
	start();
	add_waiters(3);
	add((struct sketched){ .rank = LOST_RANK, .status = SAMPLE_DENIED });
	remember(log_on_host(LOST_RANK, 79, AS_IT_STOPPED_S), LOST_RANK);
	verdict = sketch_judge(job);
	assert_int_equal(verdict->findings->cause, CAUSE_GPU_FAULT);
	assert_string_equal(sketch_culprits(verdict), "");
}

TEST(test_a_host_that_has_lost_all_its_ranks_still_tells_of_its_xid)
{
	for (int is_known = 0; is_known < 2; is_known++) {
		start();
		job->hosts->ranks.ranges->last = 1;
		add_waiters(2);
		require(capture_add_host(job, &(struct host){ .name = "gpu002" }) == 1);

		struct gpu_device *device = log_on_host(LOST_RANK, 79, AS_IT_STOPPED_S);

		if (is_known)
			remember(device, LOST_RANK);
		verdict = sketch_judge(job);
		assert_string_equal(cause_name(verdict->cause),
				    is_known ? "gpu_fault" : "ranks_unseen");
		assert_true(says("GPU 0000:13:00 on gpu002"));
		assert_string_equal(sketch_culprits(verdict), "");
	}
}

TEST(test_a_job_with_no_rank_left_has_the_xid_in_its_headline)
{
	start();
	log_on_host(LOST_RANK, 79, 1);
	verdict = sketch_judge(job);
	assert_contains(verdict->headline, "GPU 0000:13:00 on gpu001 logged Xid 79");
}

TEST(test_errors_of_nvlink_and_recovery_actions_are_judged_by_their_text)
{
	static const struct {
		uint32_t code;
		const char *text;
		const char *culprits;
	} cases[] = {
		{ 144, "SAW_MVB Fatal   XC0 i0 Link 00", "2" },
		{ 145, "RLW_RXPIPE Nonfatal XC0 i0 Link 13", "" },
		{ 149, "NETIR_INT  Fatal   XC0 i0 Link -1", "2" },
		{ 150, "MSE Fatal XC0 i0 Link -1", "2" },
		{ 154, ACTION "0x0 (None) to 0x1 (GPU Reset Required)", "2" },
		{ 154, ACTION "0x0 (None) to 0x2 (Node Reboot Required)", "2" },
		{ 154, ACTION "0x0 (None) to 0x4 (Drain and Reset)", "" },
		{ 154, ACTION "0x1 (GPU Reset Required) to 0x0 (None)", "" },
	};

	for_each_item(error, &cases[0], ARRAY_SIZE(cases)) {
		start();
		log_xid(gpus[2]->devices, error->code, AS_IT_STOPPED_S, error->text);
		add_waiters(RANKS);
		expect(VERDICT_HUNG, *error->culprits ? "gpu_fault" : "operation_stuck",
		       error->culprits);
	}
}

TEST(test_a_port_with_errors_stands_out_only_beside_clean_ones)
{
	for (uint64_t usual = 0; usual <= 30; usual += 30) {
		start();
		for (uint32_t rank = 0; rank < RANKS; rank++)
			gpus[rank]->ports->errors = rank == 2 ? 57 : usual;
		add_waiters(RANKS);
		expect(VERDICT_HUNG, "operation_stuck", "");
		assert_int_equal(says("port mlx5_2:1 on gpu001 has counted 57 errors"), !usual);
		assert_int_equal(strstr(verdict->next_step, "mlx5_2:1") != NULL, !usual);
	}
}

static void rise(uint32_t rank, int64_t after_s, int64_t by_s)
{
	gpus[rank]->ports->rose_after_ns = SKETCH_START_NS - after_s * NS_PER_S;
	gpus[rank]->ports->rose_by_ns = SKETCH_START_NS - by_s * NS_PER_S;
}

TEST(test_errors_that_rose_since_the_job_moved_count_and_earlier_ones_do_not)
{
	start();
	rise(0, 200, 140);
	rise(1, 86400, 0);
	rise(2, 70, 10);
	add_waiters(RANKS);
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->next_step, "mlx5_2:1");
	assert_false(says("mlx5_0") || says("mlx5_1"));
}

TEST(test_errors_that_rose_on_every_port_point_to_none)
{
	start();
	for (uint32_t rank = 0; rank < RANKS; rank++)
		rise(rank, 70, 10);
	add_waiters(RANKS);
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_false(says("mlx5_"));
}

TEST(test_only_a_port_that_is_down_comes_before_a_stopped_link)
{
	struct pending_operation running = { "ncclAllReduce", "", 11, .started_ns = 1 };

	for (int is_down = 0; is_down < 2; is_down++) {
		start();
		gpus[1]->ports->errors = 57;
		gpus[1]->ports->is_down = is_down;
		rise(1, 70, 10);
		for (uint32_t rank = 0; rank < RANKS; rank++) {
			struct communicator_progress own = {
				.hash = 1,
				.collectives = 11,
				.operations = &running,
				.operation_count = 1,
				.links = &(struct waiting_link){ 1, !rank, .is_send = rank },
				.link_count = rank < 2,
				.rank = rank,
				.size = RANKS,
			};

			add((struct sketched){
				.rank = rank,
				.stack = SYNCING,
				.gpu = gpus[rank],
				.progress = &(struct gpu_progress){ .communicators = &own,
								    .communicator_count = 1 },
				.recorder = paused() });
		}
		expect(VERDICT_HUNG, "transfer_stopped", "");
		assert_true(says("port mlx5_1:1"));
		assert_contains(verdict->next_step,
				is_down ? "check the cable" : "check the network");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_rank_that_died_as_the_only_free_gpu_failed_has_a_gpu_fault),
		CASE(test_a_dead_rank_is_tied_to_an_xid_by_its_pid_or_by_the_gpu_that_it_had),
		CASE(test_an_old_or_harmless_xid_says_nothing_of_a_dead_rank),
		CASE(test_a_gpu_that_may_be_another_jobs_is_only_mentioned),
		CASE(test_of_two_dead_ranks_neither_is_given_the_one_failed_gpu),
		CASE(test_a_rank_that_cannot_be_read_gets_its_xid_and_stays_a_suspect),
		CASE(test_a_host_that_has_lost_all_its_ranks_still_tells_of_its_xid),
		CASE(test_a_job_with_no_rank_left_has_the_xid_in_its_headline),
		CASE(test_errors_of_nvlink_and_recovery_actions_are_judged_by_their_text),
		CASE(test_a_port_with_errors_stands_out_only_beside_clean_ones),
		CASE(test_errors_that_rose_since_the_job_moved_count_and_earlier_ones_do_not),
		CASE(test_errors_that_rose_on_every_port_point_to_none),
		CASE(test_only_a_port_that_is_down_comes_before_a_stopped_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
