// SPDX-License-Identifier: MIT
#include "tests/unit/sketch.h"

#define WAITING IN_TORCH("all_reduce") "train@train.py:20"
#define RECEIVING IN_TORCH("recv") "pull@train.py:8"
#define READING "read@libc.so.6 load@data.py:7 train@train.py:18"

static struct capture *job;
static struct verdict *verdict;

static int clean_up(void **state _unused_)
{
	verdict_destroy(take_ptr(verdict));
	capture_destroy(take_ptr(job));
	return 0;
}

/* A recorder of a job that paused 47 s ago, with @operation (or NULL) unfinished in its world. */
static struct recorder *paused_in(const char *operation)
{
	struct recorder *recorder = sketch_recorder(job, 47, 0.9);
	struct comm_group *world = sketch_group(job, recorder, "0", 10);

	if (operation)
		sketch_issue(job, recorder, world, operation);
	return recorder;
}

static void add(struct sketched process)
{
	sketch_process(job, process);
}

/* Ranks 0 to @count - 1 of a job of four wait in all_reduce. */
static void start_with_waiters(uint32_t count)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < count; rank++)
		add((struct sketched){
			.rank = rank, .stack = WAITING, .recorder = paused_in("all_reduce") });
}

static void expect(enum verdict_status status, const char *cause, const char *culprits)
{
	verdict = sketch_judge(job);
	assert_string_equal(verdict_status_name(verdict->status), verdict_status_name(status));
	assert_string_equal(cause_name(verdict->cause), cause);
	assert_string_equal(sketch_culprits(verdict), culprits);
}

TEST(test_the_rank_that_never_entered_is_blamed_with_its_file)
{
	start_with_waiters(3);
	add((struct sketched){
		.rank = 3,
		.stack = READING,
		.state = THREAD_BLOCKED,
		.wait = { .kind = WAIT_FILE, .verb = "reading", .object = "/data/a.bin" },
		.recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "blocked_io", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_HIGH);
	assert_true(verdict->is_sure);
	assert_contains(verdict->summary, "never entered all_reduce #11 of group world {0-3}");
	assert_contains(verdict->summary, "is blocked (D) reading /data/a.bin");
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

TEST(test_a_busy_culprit_has_low_confidence)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = "crop@data.py:3",
			       .state = THREAD_RUNNING,
			       .recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "busy", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_LOW);
	assert_false(verdict->is_sure);
}

TEST(test_a_pause_like_earlier_ones_is_no_hang)
{
	struct recorder *recorder;

	start_with_waiters(3);
	recorder = paused_in(NULL);
	recorder->longest_gap_ns = 20 * NS_PER_S;
	add((struct sketched){ .rank = 3, .stack = READING, .recorder = recorder });
	expect(VERDICT_UNKNOWN, "undetermined", "");
	assert_contains(verdict->headline, "not unusual");
	assert_contains(verdict->next_step, "-d 14s");
	assert_false(verdict->findings->is_blamed);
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
	assert_string_equal(verdict->findings->clues[2].frames[0]->function, "flush");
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

TEST(test_the_holder_of_a_file_lock_is_blamed_for_a_cycle)
{
	job = sketch_job(4);
	add((struct sketched){ .rank = 0, .stack = WAITING, .recorder = paused_in("all_reduce") });
	for (uint32_t rank = 1; rank < 4; rank++)
		add((struct sketched){
			.rank = rank,
			.stack = "lock@train.py:3",
			.wait = { .kind = WAIT_FILE_LOCK, .holder_pid = sketch_pid(0) },
			.recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "lock_held_in_wait", "0");
}

TEST(test_the_minority_is_blamed_for_a_mismatch)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3,
			       .stack = IN_TORCH("barrier") "end@train.py:30",
			       .recorder = paused_in("barrier") });
	expect(VERDICT_HUNG, "collective_mismatch", "3");
	assert_int_equal(verdict->findings->side_count, 2);
}

TEST(test_two_ranks_that_disagree_have_no_majority)
{
	job = sketch_job(2);
	add((struct sketched){ .rank = 0, .stack = WAITING, .recorder = paused_in("all_reduce") });
	add((struct sketched){ .rank = 1,
			       .stack = IN_TORCH("barrier") "end@train.py:30",
			       .recorder = paused_in("barrier") });
	expect(VERDICT_HUNG, "collective_mismatch", "0-1");
	assert_int_equal(verdict->confidence, CONFIDENCE_LOW);
	assert_contains(verdict->summary, "no majority");
}

static void add_waiter_with_input(const char *input)
{
	struct recorder *recorder = paused_in("all_reduce");

	recorder->groups->pending->input = input;
	add((struct sketched){ .rank = 3, .stack = WAITING, .recorder = recorder });
}

TEST(test_other_sizes_are_a_mismatch)
{
	start_with_waiters(3);
	add_waiter_with_input("Float[15]");
	expect(VERDICT_HUNG, "size_mismatch", "3");
}

TEST(test_another_shape_of_the_same_size_is_no_mismatch)
{
	start_with_waiters(3);
	add_waiter_with_input("Float[4,4]");
	expect(VERDICT_HUNG, "operation_stuck", "");
}

static void add_receiver(uint32_t rank, uint32_t source, bool wakes)
{
	add((struct sketched){ .rank = rank,
			       .stack = RECEIVING,
			       .variable = { .name = "src", .integer = source, .frame = 1 },
			       .wakes = wakes,
			       .recorder = paused_in(NULL) });
}

TEST(test_ranks_outside_a_cycle_of_receives_are_its_victims)
{
	start_with_waiters(2);
	add_receiver(2, 3, false);
	add_receiver(3, 2, false);
	expect(VERDICT_HUNG, "wait_cycle", "2-3");
	assert_int_equal(verdict->findings->cycle_length, 2);
}

TEST(test_receivers_that_keep_waking_are_not_hung)
{
	job = sketch_job(2);
	add_receiver(0, 1, true);
	add_receiver(1, 0, true);
	expect(VERDICT_HEALTHY, "none", "");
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

static void add_spinner(uint32_t rank, const char *stack)
{
	add((struct sketched){ .rank = rank, .stack = stack, .state = THREAD_RUNNING });
}

TEST(test_mpi_ranks_are_told_apart_by_their_calls)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 3; rank++)
		add_spinner(rank, "PMPI_Allreduce@libmpi.so.40 sum@solver main@solver");
	add_spinner(3, "PMPI_Recv@libmpi.so.40 halo@solver main@solver");
	expect(VERDICT_HUNG, "wait_cycle", "3");
	assert_string_equal(verdict->rows->place->function, "sum");
}

TEST(test_spinning_in_one_call_with_no_counter_proves_nothing)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++)
		add_spinner(rank, "PMPI_Allreduce@libmpi.so.40 sum@solver main@solver");
	expect(VERDICT_UNKNOWN, "undetermined", "");
}

TEST(test_ranks_that_all_work_and_wait_for_nobody_are_not_hung)
{
	job = sketch_job(2);
	add_spinner(0, "compile@train.py:3");
	add_spinner(1, "compile@train.py:3");
	expect(VERDICT_UNKNOWN, "undetermined", "");
}

TEST(test_ranks_that_are_all_blocked_are_hung_and_none_is_blamed)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = READING,
				       .state = THREAD_BLOCKED,
				       .recorder = paused_in(NULL) });
	expect(VERDICT_HUNG, "all_stalled", "");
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

TEST(test_a_heartbeat_does_not_hide_a_hang)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = rank ? READING : WAITING,
				       .recorder = paused_in(rank ? NULL : "all_reduce"),
				       .finishes = 3 });
	expect(VERDICT_HUNG, "lock_wait", "1");
	assert_int_equal(verdict->confidence, CONFIDENCE_LOW);
}

TEST(test_ranks_that_finish_operations_are_healthy)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = "step@train.py:3",
				       .wakes = true,
				       .recorder = sketch_recorder(job, 0.1, 0.5),
				       .finishes = 3 });
	expect(VERDICT_HEALTHY, "none", "");
	assert_true(verdict->is_sure);
}

static struct recorder *paused_in_transfer(enum operation_kind kind, uint32_t peer)
{
	struct recorder *recorder = paused_in(kind == OPERATION_SEND ? "send" : "recv");

	recorder->groups->last_issued--;
	recorder->groups->pending->kind = kind;
	recorder->groups->pending->peer = peer;
	return recorder;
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

static void start_with_tags(int64_t sent, int64_t expected)
{
	start_with_waiters(2);
	add((struct sketched){ .rank = 2,
			       .stack = IN_TORCH("send") "push@train.py:6",
			       .variable = { .name = "tag", .integer = sent, .frame = 1 },
			       .recorder = paused_in_transfer(OPERATION_SEND, 3) });
	add((struct sketched){ .rank = 3,
			       .stack = RECEIVING,
			       .variable = { .name = "tag", .integer = expected, .frame = 1 },
			       .recorder = paused_in_transfer(OPERATION_RECV, 2) });
}

TEST(test_a_send_and_a_receive_with_other_tags_are_a_cycle)
{
	start_with_tags(7, 0);
	expect(VERDICT_HUNG, "wait_cycle", "2-3");
	assert_contains(verdict->summary, "passed tag=7");
}

TEST(test_a_send_and_its_receive_blame_neither)
{
	start_with_tags(7, 7);
	expect(VERDICT_HUNG, "operation_stuck", "");
}

TEST(test_the_minority_is_blamed_for_another_root)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++)
		add((struct sketched){
			.rank = rank,
			.stack = IN_TORCH("broadcast") "share@train.py:4",
			.variable = { .name = "src", .integer = rank == 1, .frame = 1 },
			.recorder = paused_in("broadcast") });
	expect(VERDICT_HUNG, "collective_mismatch", "1");
	assert_contains(verdict->summary, "passed src=1");
}

/* Rank 3 receives from rank 2, which has issued @fewer operations than its fellows. */
static void start_with_lone_receiver(uint32_t fewer)
{
	start_with_waiters(2);

	struct recorder *recorder = paused_in("all_reduce");

	recorder->issued -= fewer;
	add((struct sketched){ .rank = 2, .stack = WAITING, .recorder = recorder });
	add((struct sketched){
		.rank = 3, .stack = RECEIVING, .recorder = paused_in_transfer(OPERATION_RECV, 2) });
}

TEST(test_an_extra_receive_does_not_blame_its_peer)
{
	start_with_lone_receiver(0);
	expect(VERDICT_HUNG, "wait_cycle", "3");
}

TEST(test_a_skipped_send_does_not_blame_the_receiver)
{
	start_with_lone_receiver(1);
	expect(VERDICT_HUNG, "wait_cycle", "2");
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
	assert_contains(verdict->summary, "never entered all_reduce #21 of group tp {2-3");
}

/* Ranks 0 and 1 go on, while rank 3 waits for rank 2 in a group of their own. */
static void start_with_half_moving(double gap_s, enum wait_kind kind)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct recorder *recorder = sketch_recorder(job, rank < 2 ? 0.1 : 47, gap_s);
		struct comm_group *group = sketch_group(job, recorder, rank < 2 ? "1" : "2", 10);

		if (rank == 3)
			sketch_issue(job, recorder, group, "all_reduce");
		add((struct sketched){ .rank = rank,
				       .stack = rank == 3 ? WAITING : READING,
				       .wait.kind = rank == 2 ? kind : WAIT_FUTEX,
				       .wakes = rank < 2,
				       .finishes = rank < 2,
				       .recorder = recorder });
	}
}

TEST(test_a_group_can_hang_while_another_moves)
{
	start_with_half_moving(0.9, WAIT_FILE);
	expect(VERDICT_HUNG, "blocked_io", "2");
	assert_contains(verdict->headline, "2 ranks moved");
}

TEST(test_a_group_with_long_steps_is_not_hung_beside_a_fast_one)
{
	start_with_half_moving(60, WAIT_FILE);
	verdict = sketch_judge(job);
	assert_int_not_equal(verdict->status, VERDICT_HUNG);
}

TEST(test_a_sleeper_with_no_history_is_not_hung_beside_ranks_that_move)
{
	start_with_half_moving(0, WAIT_SLEEP);
	expect(VERDICT_UNKNOWN, "undetermined", "");
}

TEST(test_a_job_that_trains_on_another_thread_is_healthy)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = "serve@train.py:40",
				       .wait.kind = WAIT_POLL,
				       .second_stack = "step@train.py:3",
				       .recorder = sketch_recorder(job, 0.1, 0.5),
				       .finishes = 3 });
	expect(VERDICT_HEALTHY, "none", "");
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

/* Add a group in which the rank arrived @late_ms after the start of each step of a second. */
static void add_arrivals(struct recorder *recorder, const char *name, uint32_t late_ms)
{
	struct comm_group *group = sketch_group(job, recorder, name, 10);

	group->arrival_count = GROUP_ARRIVALS_MAX;
	group->arrival_ages_us = arena_new(&job->arena, uint32_t, GROUP_ARRIVALS_MAX);
	require(group->arrival_ages_us);
	for (uint32_t i = 0; i < GROUP_ARRIVALS_MAX; i++)
		group->arrival_ages_us[i] = (1000 * (i + 1) - late_ms) * 1000;
}

TEST(test_a_stragglers_partner_is_not_blamed_for_being_late_after_it)
{
	job = sketch_job(4);
	for (uint32_t rank = 0; rank < 4; rank++) {
		struct recorder *recorder = sketch_recorder(job, 0.1, 1);

		add_arrivals(recorder, rank < 2 ? "1" : "2", rank == 2 ? 600 : 0);
		add_arrivals(recorder, rank % 2 ? "3" : "4", rank < 2 ? 0 : 600);
		/* The samples happen to miss the waits of rank 3. */
		add((struct sketched){ .rank = rank,
				       .stack = rank < 2 ? WAITING : READING,
				       .wakes = true,
				       .recorder = recorder,
				       .finishes = 2 });
	}
	expect(VERDICT_SLOW, "straggler", "2");
}

TEST(test_mpi4py_ranks_are_told_apart_by_their_lines)
{
	job = sketch_job(4);
	add_spinner(0, "PMPI_Recv@libmpi.so.40 total@solve.py:14");
	add_spinner(1, "PMPI_Bcast@libmpi.so.40 total@solve.py:14");
	add_spinner(2, "PMPI_Bcast@libmpi.so.40 share@solve.py:11");
	add_spinner(3, "PMPI_Bcast@libmpi.so.40 total@solve.py:14");
	expect(VERDICT_HUNG, "wait_cycle", "2");
}

TEST(test_a_job_that_may_not_be_read_is_not_called_no_job)
{
	job = sketch_job(1);
	add((struct sketched){ .status = SAMPLE_DENIED });
	job->info.job.world_size = 0;
	job->processes->role = PROCESS_PLAIN;
	expect(VERDICT_UNKNOWN, "undetermined", "");
	assert_contains(verdict->headline, "permission was denied");
}

TEST(test_a_job_that_ends_during_the_capture_is_said_to)
{
	job = sketch_job(1);
	add((struct sketched){ .stack = READING });
	job->processes->samples[SKETCH_ROUNDS - 1].status = SAMPLE_EXITED;
	expect(VERDICT_UNKNOWN, "undetermined", "");
	assert_contains(verdict->headline, "exited during the capture");
}

TEST(test_a_last_sample_without_a_stack_does_not_hide_the_line)
{
	start_with_waiters(3);
	add((struct sketched){ .rank = 3, .stack = READING, .recorder = paused_in(NULL) });
	job->processes[3].samples[SKETCH_ROUNDS - 1].threads->activity->stack_id = 0;
	expect(VERDICT_HUNG, "lock_wait", "3");
	assert_string_equal(verdict->findings->clues[1].frames[0]->function, "load");
}

#define CASE(name) cmocka_unit_test_teardown(name, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_the_rank_that_never_entered_is_blamed_with_its_file),
		CASE(test_a_rank_on_a_silent_host_is_reported_not_blamed),
		CASE(test_a_rank_that_may_not_be_read_is_not_blamed),
		CASE(test_a_rank_has_exited_only_if_its_host_was_fully_scanned),
		CASE(test_a_waiter_whose_recorder_was_not_read_is_not_blamed),
		CASE(test_no_rank_is_blamed_when_all_are_inside_one_operation),
		CASE(test_a_stopped_rank_is_blamed_though_it_has_entered),
		CASE(test_a_busy_culprit_has_low_confidence),
		CASE(test_a_pause_like_earlier_ones_is_no_hang),
		CASE(test_the_gil_and_a_mutex_deadlock),
		CASE(test_a_loader_wait_is_followed_into_the_worker_that_is_not_idle),
		CASE(test_the_holder_of_a_file_lock_is_blamed_for_a_cycle),
		CASE(test_the_minority_is_blamed_for_a_mismatch),
		CASE(test_two_ranks_that_disagree_have_no_majority),
		CASE(test_other_sizes_are_a_mismatch),
		CASE(test_another_shape_of_the_same_size_is_no_mismatch),
		CASE(test_ranks_outside_a_cycle_of_receives_are_its_victims),
		CASE(test_receivers_that_keep_waking_are_not_hung),
		CASE(test_an_operation_in_flight_does_not_excuse_a_blocked_rank),
		CASE(test_mpi_ranks_are_told_apart_by_their_calls),
		CASE(test_spinning_in_one_call_with_no_counter_proves_nothing),
		CASE(test_ranks_that_all_work_and_wait_for_nobody_are_not_hung),
		CASE(test_ranks_that_are_all_blocked_are_hung_and_none_is_blamed),
		CASE(test_members_and_peers_outside_the_job_are_ignored),
		CASE(test_a_lost_host_is_named_with_its_reason),
		CASE(test_a_heartbeat_does_not_hide_a_hang),
		CASE(test_ranks_that_finish_operations_are_healthy),
		CASE(test_a_send_that_is_not_yet_waited_for_does_not_excuse_its_rank),
		CASE(test_a_send_and_a_receive_with_other_tags_are_a_cycle),
		CASE(test_a_send_and_its_receive_blame_neither),
		CASE(test_the_minority_is_blamed_for_another_root),
		CASE(test_an_extra_receive_does_not_blame_its_peer),
		CASE(test_a_skipped_send_does_not_blame_the_receiver),
		CASE(test_a_group_that_has_left_the_recorder_may_have_more_members),
		CASE(test_of_the_groups_that_miss_the_culprit_the_smallest_is_named),
		CASE(test_a_group_can_hang_while_another_moves),
		CASE(test_a_group_with_long_steps_is_not_hung_beside_a_fast_one),
		CASE(test_a_sleeper_with_no_history_is_not_hung_beside_ranks_that_move),
		CASE(test_a_job_that_trains_on_another_thread_is_healthy),
		CASE(test_a_main_thread_that_a_framework_keeps_is_followed_to_the_users),
		CASE(test_a_stragglers_partner_is_not_blamed_for_being_late_after_it),
		CASE(test_mpi4py_ranks_are_told_apart_by_their_lines),
		CASE(test_a_job_that_may_not_be_read_is_not_called_no_job),
		CASE(test_a_job_that_ends_during_the_capture_is_said_to),
		CASE(test_a_last_sample_without_a_stack_does_not_hide_the_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
