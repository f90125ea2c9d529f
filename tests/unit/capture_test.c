// SPDX-License-Identifier: MIT
#include "protocol/capture.h"

#include "tests/unit/unit.h"

static struct capture *capture;

static int start(void **state _unused_)
{
	struct capture_info info = { .job = { .id = "81234",
					      .name = "llm\n",
					      .aliases = &(struct job_alias){ "81234.0" },
					      .alias_count = 1 } };

	return capture_create(&info, &capture) || capture_add_host(capture, &(struct host){ 0 }) ||
	       capture_add_process(capture, &(struct process){ .pid = 10 });
}

static int finish(void **state _unused_)
{
	capture_destroy(capture);
	return 0;
}

TEST(test_a_job_answers_to_its_id_name_and_aliases)
{
	assert_true(job_answers_to(&capture->info.job, "81234"));
	assert_true(job_answers_to(&capture->info.job, "81234.0"));
	assert_true(job_answers_to(&capture->info.job, "llm\\x0a"));
	assert_false(job_answers_to(&capture->info.job, "8123"));
}

TEST(test_a_job_that_cannot_be_is_refused)
{
	struct capture_info huge = { .job.world_size = RANKS_MAX + 1 };
	struct capture_info timeless = { .start_ns = INT64_MIN };
	_cleanup_(capture_destroyp) struct capture *other = NULL;

	assert_int_equal(capture_create(&huge, &other), -EBADMSG);
	assert_int_equal(capture_create(&timeless, &other), -EBADMSG);
}

TEST(test_hosts_and_processes_that_cannot_be_are_refused)
{
	struct host backwards = { .ranks = { &(struct rank_range){ 2, 1 }, 1 } };
	struct host skewed = { .clock_offset_ns = INT64_MAX };

	assert_int_equal(capture_add_host(capture, &backwards), -EBADMSG);
	assert_int_equal(capture_add_host(capture, &skewed), -EBADMSG);
	assert_int_equal(capture_add_process(capture, &(struct process){ .host = 1 }), -EBADMSG);
	assert_int_equal(capture_add_process(capture, &(struct process){ .rank = RANKS_MAX }),
			 -EBADMSG);
	assert_int_equal(capture_add_host(capture, &(struct host){ 0 }), 1);
	assert_int_equal(capture_add_process(capture, &(struct process){ .host = 1 }), 1);
}

TEST(test_samples_come_in_order_up_to_their_limit)
{
	struct sample sample = { .round = 5 };

	assert_int_equal(capture_add_sample(capture, 1, &sample), -EBADMSG);
	assert_int_equal(capture_add_sample(capture, 0, &(struct sample){ .time_ns = INT64_MAX }),
			 -EBADMSG);
	assert_int_equal(capture_add_sample(capture, 0, &sample), 0);
	assert_int_equal(capture_add_sample(capture, 0, &sample), -EBADMSG);
	for (int i = 1; i <= PROCESS_SAMPLES_MAX; i++) {
		sample.round += 2;
		assert_int_equal(capture_add_sample(capture, 0, &sample),
				 i < PROCESS_SAMPLES_MAX ? 0 : -E2BIG);
	}
	assert_int_equal(capture->processes[0].sample_count, PROCESS_SAMPLES_MAX);
}

TEST(test_recorder_times_that_would_overflow_become_unknown)
{
	struct operation pending = { .issued_ns = INT64_MIN }, latest = { .issued_ns = 5 };
	struct comm_group group = { .pending = &pending, .pending_count = 1, .latest = &latest };
	struct recorder recorder = { .groups = &group,
				     .group_count = 1,
				     .last_issue_ns = INT64_MIN,
				     .longest_gap_ns = INT64_MAX };

	assert_int_equal(capture_add_sample(capture, 0, &(struct sample){ .recorder = &recorder }),
			 0);
	assert_true(!recorder.last_issue_ns && !recorder.longest_gap_ns && !pending.issued_ns);
	assert_int_equal(latest.issued_ns, 5);
}

TEST(test_gaps_stop_at_their_limit)
{
	for (int i = 0; i <= CAPTURE_GAPS_MAX; i++)
		capture_add_gap(capture, arena_printf(&capture->arena, "gap %d", i), NULL);
	assert_int_equal(capture->info.gap_count, CAPTURE_GAPS_MAX);
	assert_string_equal(capture->info.gaps[1].what, "gap 1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_a_job_answers_to_its_id_name_and_aliases,
						start, finish),
		cmocka_unit_test_setup_teardown(test_a_job_that_cannot_be_is_refused, start,
						finish),
		cmocka_unit_test_setup_teardown(test_hosts_and_processes_that_cannot_be_are_refused,
						start, finish),
		cmocka_unit_test_setup_teardown(test_samples_come_in_order_up_to_their_limit, start,
						finish),
		cmocka_unit_test_setup_teardown(
			test_recorder_times_that_would_overflow_become_unknown, start, finish),
		cmocka_unit_test_setup_teardown(test_gaps_stop_at_their_limit, start, finish),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
