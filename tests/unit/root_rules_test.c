// SPDX-License-Identifier: MIT
/* Which rank is blamed where the waits end, for what cause, and which ranks never are. */
#include "tests/unit/trial.h"

TEST(test_the_rank_that_never_entered_is_blamed_with_its_file)
{
	start_with_waiters(3);
	add((struct sketched){
		.rank = 3,
		.stack = READING,
		.state = THREAD_BLOCKED,
		.wait = { .kind = WAIT_FILE, .verb = "reading", .object = "/data/a.bin" },
		.asleep_s = 47,
		.recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "blocked_io", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_HIGH);
	assert_true(verdict->is_sure);
	assert_contains(verdict->summary,
			"has not issued all_reduce #11 of group world (ranks 0-3)");
	assert_contains(verdict->summary, "is blocked reading /data/a.bin");
	assert_contains(verdict->next_step, "/data/a.bin on gpu001");
}

TEST(test_a_rank_on_a_silent_host_is_reported_not_blamed)
{
	start_with_waiters(3);
	sketch_silent_host(job, 3);
	expect(VERDICT_HUNG, "ranks_unseen", "");
	assert_int_equal(verdict->absence_count, 1);
	assert_contains(verdict->absences->why, "did not answer");
}

TEST(test_a_rank_that_may_not_be_read_is_not_blamed)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3, .status = SAMPLE_DENIED });
	expect(VERDICT_HUNG, "ranks_unseen", "");
}

TEST(test_a_rank_has_exited_only_if_its_host_was_fully_scanned)
{
	start_with_waiters(3);
	expect(VERDICT_HUNG, "rank_exited", "3");
	verdict_destroy(verdict);
	job->hosts->fully_scanned = false;
	expect(VERDICT_HUNG, "ranks_unseen", "");
}

TEST(test_hosts_that_all_claim_every_rank_prove_no_exit)
{
	job = sketch_job(4096);
	add((struct sketched){ .rank = 0, .stack = WAITING, .recorder = paused_in("all_reduce") });

	struct host twin = *job->hosts;

	for (uint32_t i = 0; i < 300; i++)
		require(capture_add_host(job, &twin) > 0);
	expect(VERDICT_HUNG, "ranks_unseen", "");
}

TEST(test_a_waiter_whose_recorder_was_not_read_is_not_blamed)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3, .stack = WAITING });
	expect(VERDICT_HUNG, "operation_stuck", "");
}

TEST(test_no_rank_is_blamed_when_all_are_inside_one_operation)
{
	start_with_waiters(4);
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->summary, "every member is inside all_reduce #11");
}

TEST(test_a_stopped_rank_is_blamed_though_it_has_entered)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = WAITING,
			       .state = THREAD_STOPPED,
			       .recorder = paused_in("all_reduce") });
	expect(VERDICT_HUNG, "rank_stopped", "3");
	assert_contains(verdict->next_step, "kill -CONT 1030");
}

TEST(test_the_gil_and_a_mutex_deadlock)
{
	start_with_waiters(3);
	add((struct sketched){
		.rank = 3,
		.stack = "record@train.py:5",
		.wait = { .kind = WAIT_MUTEX, .holder_tid = sketch_pid(3) + 1 },
		.second_stack = "flush@train.py:9",
		.second_wait = { .kind = WAIT_GIL, .holder_tid = sketch_pid(3), .timed = true },
		.recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "gil_deadlock", "3");
	assert_string_equal(verdict->findings->evidence[2].frames[0]->function, "flush");
}

TEST(test_a_loader_wait_is_followed_into_the_worker_that_is_not_idle)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = "_get_data@/site-packages/torch/utils/data/dataloader.py:1 "
					"train@train.py:18",
			       .recorder = paused_in(NULL) });
	add((struct sketched){ .rank = 3,
			       .child_pid = 7000,
			       .stack = "_bootstrap@/lib/python3/multiprocessing/process.py:1 "
					"train@train.py:12" });
	add((struct sketched){ .rank = 3, .child_pid = 7002, .stack = "decode@data.py:41" });
	expect(VERDICT_HUNG, "loader_stuck", "3");
	assert_contains(verdict->summary, "loader worker, pid 7002");
}

TEST(test_an_operation_in_flight_does_not_excuse_a_blocked_rank)
{
	job = sketch_job(2);
	add_receiver(0, 1, false);
	add((struct sketched){ .rank = 1,
			       .stack = READING,
			       .wait.kind = WAIT_FILE,
			       .recorder = paused_in("all_reduce") });
	expect(VERDICT_HUNG, "blocked_io", "1");
}

TEST(test_members_and_peers_outside_the_job_are_ignored)
{
	uint32_t ranks[] = { 0, 1, 4000000 };

	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++) {
		struct recorder *recorder = paused_in("all_reduce");

		recorder->groups->members_id =
			dictionary_add_members(&job->dictionary,
					       &(struct members){ .ranks = ranks, .count = 3 })
				->id;
		recorder->groups->pending->peer = 77;
		add((struct sketched){ .rank = rank, .stack = WAITING, .recorder = recorder });
	}
	expect(VERDICT_HUNG, "operation_stuck", "");
}

TEST(test_a_lost_host_is_named_with_its_reason)
{
	start_with_waiters(3);
	sketch_silent_host(job, 3);
	job->hosts[1].gaps = &(struct gap){ "its agent did not start", "" };
	job->hosts[1].gap_count = 1;
	expect(VERDICT_HUNG, "ranks_unseen", "");
	assert_string_equal(verdict->gaps->what, "silent: its agent did not start");
}

TEST(test_a_send_that_is_not_yet_waited_for_does_not_excuse_its_rank)
{
	start_with_waiters(2);
	add((struct sketched){ .rank = 2,
			       .stack = READING,
			       .wait.kind = WAIT_FILE,
			       .recorder = paused_in_transfer(OPERATION_SEND, 3) });
	add((struct sketched){
		.rank = 3, .stack = RECEIVING, .recorder = paused_in_transfer(OPERATION_RECV, 2) });
	expect(VERDICT_HUNG, "blocked_io", "2");
}

TEST(test_a_group_that_has_left_the_recorder_may_have_more_members)
{
	job = sketch_job(2);

	struct recorder *recorder = sketch_recorder(job, 47, 0.9);

	sketch_issue(job, recorder, sketch_group(job, recorder, "5", 3), "all_reduce");
	add((struct sketched){ .rank = 0, .stack = WAITING, .recorder = recorder });
	add((struct sketched){
		.rank = 1, .stack = READING, .wait.kind = WAIT_FILE, .recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "blocked_io", "1");
}

/* Rank 3 is blocked. Ranks 0 and 1 wait for it in a group of three, and rank 2 in one of two. */
TEST(test_of_the_groups_that_miss_the_culprit_the_smallest_is_named)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct recorder *recorder = sketch_recorder(job, 47, 0.9);

		if (rank != 2)
			sketch_group(job, recorder, "dp", 10);
		if (rank >= 2)
			sketch_group(job, recorder, "tp", 20);
		if (rank != 3)
			sketch_issue(job, recorder, recorder->groups, "all_reduce");
		add((struct sketched){ .rank = rank,
				       .stack = rank == 3 ? READING : WAITING,
				       .recorder = recorder });
	}
	expect(VERDICT_HUNG, "lock_wait", "3");
	assert_contains(
		verdict->summary,
		"has not issued all_reduce #21 of group tp (members unknown; used by ranks 2-3");
}

TEST(test_a_main_thread_that_a_framework_keeps_is_followed_to_the_users)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = "main_loop@/site-packages/ray/worker.py:9",
			       .wait.kind = WAIT_POLL,
			       .second_stack = READING,
			       .second_wait.kind = WAIT_FILE,
			       .recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_a_last_sample_without_a_stack_does_not_hide_the_line)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3, .stack = READING, .recorder = paused_in(NULL) });
	job->processes[3].samples[SKETCH_ROUNDS - 1].threads->activity->stack_id = 0;
	expect(VERDICT_HUNG, "lock_wait", "3");
	assert_string_equal(verdict->findings->evidence[1].frames[0]->function, "load");
}

TEST(test_a_send_is_told_from_a_receive_whatever_its_name)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++) {
		struct recorder *recorder =
			paused_in_transfer(rank ? OPERATION_RECV : OPERATION_SEND, !rank);

		recorder->groups->backend = "nccl";
		recorder->groups->pending->name = rank ? "ncclRecv" : "ncclSend";
		add((struct sketched){ .rank = rank,
				       .stack = "cuStreamSynchronize@libcuda.so.1 step@train.py:3",
				       .recorder = recorder });
	}
	expect(VERDICT_HUNG, "operation_stuck", "");
	assert_contains(verdict->summary, "ncclSend to rank 1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_the_rank_that_never_entered_is_blamed_with_its_file),
		CASE(test_a_rank_on_a_silent_host_is_reported_not_blamed),
		CASE(test_a_rank_that_may_not_be_read_is_not_blamed),
		CASE(test_a_rank_has_exited_only_if_its_host_was_fully_scanned),
		CASE(test_hosts_that_all_claim_every_rank_prove_no_exit),
		CASE(test_a_waiter_whose_recorder_was_not_read_is_not_blamed),
		CASE(test_no_rank_is_blamed_when_all_are_inside_one_operation),
		CASE(test_a_stopped_rank_is_blamed_though_it_has_entered),
		CASE(test_the_gil_and_a_mutex_deadlock),
		CASE(test_a_loader_wait_is_followed_into_the_worker_that_is_not_idle),
		CASE(test_an_operation_in_flight_does_not_excuse_a_blocked_rank),
		CASE(test_members_and_peers_outside_the_job_are_ignored),
		CASE(test_a_lost_host_is_named_with_its_reason),
		CASE(test_a_send_that_is_not_yet_waited_for_does_not_excuse_its_rank),
		CASE(test_a_group_that_has_left_the_recorder_may_have_more_members),
		CASE(test_of_the_groups_that_miss_the_culprit_the_smallest_is_named),
		CASE(test_a_main_thread_that_a_framework_keeps_is_followed_to_the_users),
		CASE(test_a_last_sample_without_a_stack_does_not_hide_the_line),
		CASE(test_a_send_is_told_from_a_receive_whatever_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
