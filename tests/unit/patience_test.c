// SPDX-License-Identifier: MIT
/* When a stall becomes a hang. The waiters of these jobs have waited for 47 s. */
#include "tests/unit/trial.h"

#define UPLOADING "send@libc.so.6 upload@train.py:31"
#define COMPUTING "crop@data.py:3"
#define SITE 77

static const struct thread_wait reading = { .kind = WAIT_FILE, .verb = "reading", .object = "/a" };
static const struct thread_wait accepting = { .kind = WAIT_SOCKET, .awaits_requests = true };

/* Rank 3 is @culprit, and the patience is @patience_s, or the default for 0. */
static void start(int64_t patience_s, struct sketched culprit)
{
	start_with_waiters(3);
	job->info.patience.base_ns = patience_s * NS_PER_S;
	culprit.rank = 3;
	culprit.recorder = paused_in(NULL);
	add(culprit);
}

static void start_blocked(int64_t patience_s)
{
	start(patience_s, (struct sketched){ .stack = READING, .wait = reading, .asleep_s = 47 });
}

#define for_each_waiter_recorder(recorder)                                     \
	for_each_item(process, job->processes, 3)                              \
		for_each_item(sample, process->samples, process->sample_count) \
			for_each_item(recorder, sample->recorder, 1)

static void expect_patience(int64_t patience_s)
{
	verdict = sketch_judge(job);
	assert_int_equal(verdict->status, VERDICT_STALLED);
	assert_int_equal(verdict->patience_ns, patience_s * NS_PER_S);
}

/* Two workers poll for commands. */
static void start_with_driver(struct sketched driver)
{
	job = sketch_job(2);
	for (uint32_t rank = 0; rank < 2; rank++)
		add((struct sketched){ .rank = rank,
				       .stack = "poll@libc.so.6 next_command@serve.py:9",
				       .wait = { .kind = WAIT_POLL, .timed = true },
				       .wakes = true,
				       .recorder = paused_in(NULL) });
	driver.rank = 9;
	driver.is_driver = true;
	add(driver);
}

TEST(test_a_young_stall_has_its_culprit_and_is_not_hung)
{
	start_blocked(0);
	expect(VERDICT_STALLED, "blocked_io", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_HIGH);
	assert_int_equal(verdict_exit_code(verdict), EXIT_CODE_UNKNOWN);
	assert_contains(verdict->headline, "47 s; it counts as hung after 2 min");
}

TEST(test_a_stall_past_its_patience_is_hung)
{
	start_blocked(40);
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_a_jobs_own_patience_overrules_the_flag)
{
	start_blocked(40);
	job->info.job.patience_ns = 900 * NS_PER_S;
	expect_patience(900);
}

TEST(test_a_proof_needs_no_patience)
{
	start(0, (struct sketched){ .stack = READING, .state = THREAD_STOPPED });
	expect(VERDICT_HUNG, "rank_stopped", "3");
}

TEST(test_bytes_through_a_socket_are_work)
{
	start(40, (struct sketched){ .stack = UPLOADING,
				     .wait = { .kind = WAIT_SOCKET, .verb = "writing" },
				     .wakes = true,
				     .sends = 12000000 });
	expect_patience(200);
	assert_contains(verdict->findings->evidence[2].text, "has sent 96 MB in 5.0 s");
}

TEST(test_another_threads_bytes_do_not_excuse_a_blocked_read)
{
	start(40, (struct sketched){
			  .stack = READING, .wait = reading, .asleep_s = 47, .sends = 12000000 });
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_work_is_hung_too_after_five_times_the_patience)
{
	start(9, (struct sketched){ .stack = COMPUTING, .state = THREAD_RUNNING });
	expect(VERDICT_HUNG, "busy", "3");
	assert_int_equal(verdict->confidence, CONFIDENCE_HIGH);
}

TEST(test_the_patience_runs_from_the_last_sign_of_work)
{
	start(40, (struct sketched){ .stack = READING, .wait = reading, .asleep_s = 7 });
	expect_patience(80);
}

static void give_waiters_earlier_pause(uint64_t site)
{
	static struct earlier_pause pause;

	pause = (struct earlier_pause){ site, 30 * NS_PER_S };
	for_each_waiter_recorder(recorder) {
		recorder->groups->pending->site = SITE;
		recorder->pauses = &pause;
		recorder->pause_count = 1;
		recorder->longest_gap_ns = pause.duration_ns;
	}
}

TEST(test_an_earlier_pause_at_the_same_site_counts_three_times)
{
	start_blocked(40);
	give_waiters_earlier_pause(SITE);
	expect_patience(90);
}

TEST(test_an_earlier_pause_at_another_site_excuses_nothing)
{
	start_blocked(40);
	give_waiters_earlier_pause(SITE + 1);
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_a_pause_that_a_watch_saw_end_at_the_culprits_line_counts)
{
	start_blocked(40);
	expect(VERDICT_HUNG, "blocked_io", "3");

	struct earlier_pause pause = { verdict->site, 100 * NS_PER_S };

	verdict_destroy(verdict);
	job->info.patience.pauses = &pause;
	job->info.patience.pause_count = 1;
	expect_patience(300);
}

TEST(test_no_patience_reaches_the_operations_timeout)
{
	start(0, (struct sketched){ .stack = COMPUTING, .state = THREAD_RUNNING });
	for_each_waiter_recorder(recorder)
		recorder->groups->pending->timeout_ms = 600000;
	expect_patience(480);
}

static void start_mpi(uint32_t asleep_s)
{
	job = sketch_job(2);
	job->info.patience.base_ns = 0;
	add_spinner(0, "PMPI_Allreduce@libmpi.so.40 main@solver");
	add((struct sketched){ .rank = 1,
			       .stack = "read@libc.so.6 load@solver",
			       .wait = reading,
			       .asleep_s = asleep_s });
}

TEST(test_with_no_history_a_stall_is_as_old_as_its_culprits_sleep)
{
	start_mpi(300);
	expect(VERDICT_HUNG, "blocked_io", "1");
	assert_int_equal(verdict->pause_ns, 300 * NS_PER_S);
	assert_int_not_equal(verdict->confidence, CONFIDENCE_LOW);
}

TEST(test_what_a_watch_knows_adds_to_the_window)
{
	start_mpi(0);
	job->info.patience.known_stall_ns = 116 * NS_PER_S;
	expect(VERDICT_HUNG, "blocked_io", "1");
}

static void start_alone(bool wakes)
{
	job = sketch_job(1);
	job->info.patience.base_ns = 0;
	job->info.patience.known_stall_ns = 116 * NS_PER_S;
	add((struct sketched){ .stack = READING, .wait = reading, .wakes = wakes });
}

TEST(test_a_watched_rank_is_hung_though_the_kernel_does_not_say_when_it_ran)
{
	start_alone(false);
	expect(VERDICT_HUNG, "all_stalled", "");
}

TEST(test_a_watched_rank_that_wakes_is_not_hung)
{
	start_alone(true);
	verdict = sketch_judge(job);
	assert_int_not_equal(verdict->status, VERDICT_HUNG);
}

TEST(test_a_clock_that_was_set_back_hides_no_stall)
{
	start_blocked(40);
	for_each_item(process, job->processes, job->process_count) {
		for_each_item(sample, process->samples, process->sample_count) {
			sample->time_ns -= 3600 * NS_PER_S;
			sample->threads->last_run_ns = SKETCH_START_NS - 3642 * NS_PER_S;
		}
	}
	expect(VERDICT_HUNG, "blocked_io", "3");
}

TEST(test_a_clock_that_was_set_forward_makes_no_hang)
{
	start_blocked(0);
	for_each_item(process, job->processes, job->process_count) {
		for_each_item(sample, process->samples, process->sample_count) {
			sample->time_ns += 3600 * NS_PER_S;
			sample->threads->last_run_ns = SKETCH_START_NS + 3558 * NS_PER_S;
		}
	}
	expect_patience(120);
	assert_int_equal(verdict->pause_ns, 47 * NS_PER_S);
}

TEST(test_ranks_that_spin_have_waited_only_since_their_clock_was_set_forward)
{
	start_blocked(0);
	for_each_item(process, job->processes, job->process_count) {
		for_each_item(sample, process->samples, process->sample_count) {
			sample->time_ns += 3600 * NS_PER_S;
			sample->threads->last_run_ns = 0;
		}
	}
	for_each_item(host, job->hosts, job->host_count)
		host->clock_set_ns = SKETCH_START_NS + 3590 * NS_PER_S;
	expect_patience(120);
	assert_int_equal(verdict->pause_ns, 15 * NS_PER_S);
}

TEST(test_a_send_that_keeps_waking_is_work_where_bytes_are_not_counted)
{
	start(40, (struct sketched){ .stack = UPLOADING,
				     .wait = { .kind = WAIT_SOCKET, .verb = "writing" },
				     .wakes = true });
	expect_patience(200);
}

TEST(test_workers_whose_driver_waits_for_requests_are_idle)
{
	start_with_driver((struct sketched){ .stack = "serve@serve.py:20", .wait = accepting });
	expect(VERDICT_HEALTHY, "idle", "");
}

TEST(test_workers_of_a_stuck_driver_are_not_idle)
{
	start_with_driver((struct sketched){
		.stack = "await_batch@rl.py:20", .wait.kind = WAIT_SLEEP, .wakes = true });
	expect(VERDICT_HUNG, "driver_stuck", "");
	assert_string_equal(verdict->findings->evidence[1].frames[0]->function, "await_batch");
}

TEST(test_a_parent_that_only_waits_for_its_ranks_is_no_driver)
{
	const struct sketched parents[] = {
		{ .stack = "join@/site-packages/torch/multiprocessing/spawn.py:9 main@rl.py:20",
		  .wait.kind = WAIT_POLL },
		{ .stack = "call_workers@rl.py:20",
		  .wait = { .kind = WAIT_SOCKET, .holder_pid = sketch_pid(1) } },
		{ .stack = "main@rl.py:20", .wait.kind = WAIT_CHILD },
	};

	for_each_item(parent, parents, ARRAY_SIZE(parents)) {
		job = sketch_job(2);
		for (uint32_t rank = 0; rank < 2; rank++)
			add((struct sketched){ .rank = rank,
					       .stack = "load@train.py:9",
					       .recorder = paused_in(NULL) });
		add((struct sketched){ .rank = 9,
				       .is_driver = true,
				       .stack = parent->stack,
				       .wait = parent->wait });
		expect(VERDICT_HUNG, "all_stalled", "");
		clean_up(NULL);
	}
}

TEST(test_a_driver_that_takes_requests_through_a_thread_is_never_hung_by_time)
{
	start_with_driver((struct sketched){ .stack = "next_request@engine.py:20",
					     .second_stack = "poll@libc.so.6 receive@engine.py:5",
					     .second_wait.kind = WAIT_POLL });
	expect_patience(0);
}

TEST(test_ranks_that_wait_for_one_that_waits_for_requests_are_never_hung_by_time)
{
	start(4, (struct sketched){ .stack = "serve@serve.py:20", .wait = accepting });
	expect_patience(0);
}

static void start_on_queue(const char *listener)
{
	start(40, (struct sketched){ .stack = "get@/usr/lib/python3.11/queue.py:171 load@data.py:8",
				     .asleep_s = 47,
				     .second_stack = listener,
				     .second_wait = accepting });
}

TEST(test_a_queue_that_a_server_may_fill_is_never_hung_by_time)
{
	start_on_queue("serve@serve.py:20");
	expect_patience(0);
}

/* Every process that has sent a tensor to another has this thread. */
TEST(test_the_listener_of_multiprocessing_makes_no_process_a_server)
{
	start_on_queue("_serve@/usr/lib/python3.11/multiprocessing/resource_sharer.py:138");
	expect(VERDICT_HUNG, "lock_wait", "3");
}

TEST(test_a_job_that_winds_up_is_not_hung)
{
	job = sketch_job(2);
	add((struct sketched){ .stack = "waitpid@libc.so.6 upload@train.py:40",
			       .wait.kind = WAIT_CHILD,
			       .asleep_s = 47,
			       .recorder = paused_in(NULL) });
	expect_patience(0);
	assert_contains(verdict->headline, "winding up");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_a_young_stall_has_its_culprit_and_is_not_hung),
		CASE(test_a_stall_past_its_patience_is_hung),
		CASE(test_a_jobs_own_patience_overrules_the_flag),
		CASE(test_a_proof_needs_no_patience),
		CASE(test_bytes_through_a_socket_are_work),
		CASE(test_another_threads_bytes_do_not_excuse_a_blocked_read),
		CASE(test_work_is_hung_too_after_five_times_the_patience),
		CASE(test_the_patience_runs_from_the_last_sign_of_work),
		CASE(test_an_earlier_pause_at_the_same_site_counts_three_times),
		CASE(test_an_earlier_pause_at_another_site_excuses_nothing),
		CASE(test_a_pause_that_a_watch_saw_end_at_the_culprits_line_counts),
		CASE(test_no_patience_reaches_the_operations_timeout),
		CASE(test_with_no_history_a_stall_is_as_old_as_its_culprits_sleep),
		CASE(test_what_a_watch_knows_adds_to_the_window),
		CASE(test_a_watched_rank_is_hung_though_the_kernel_does_not_say_when_it_ran),
		CASE(test_a_watched_rank_that_wakes_is_not_hung),
		CASE(test_a_clock_that_was_set_back_hides_no_stall),
		CASE(test_a_clock_that_was_set_forward_makes_no_hang),
		CASE(test_ranks_that_spin_have_waited_only_since_their_clock_was_set_forward),
		CASE(test_a_send_that_keeps_waking_is_work_where_bytes_are_not_counted),
		CASE(test_workers_whose_driver_waits_for_requests_are_idle),
		CASE(test_workers_of_a_stuck_driver_are_not_idle),
		CASE(test_a_parent_that_only_waits_for_its_ranks_is_no_driver),
		CASE(test_a_driver_that_takes_requests_through_a_thread_is_never_hung_by_time),
		CASE(test_ranks_that_wait_for_one_that_waits_for_requests_are_never_hung_by_time),
		CASE(test_a_queue_that_a_server_may_fill_is_never_hung_by_time),
		CASE(test_the_listener_of_multiprocessing_makes_no_process_a_server),
		CASE(test_a_job_that_winds_up_is_not_hung),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
