// SPDX-License-Identifier: MIT
/* The parts of an agent's watch that need no job: its sense of time, its logs and its spool. */
#include "node/watch/log_tail.h"
#include "node/watch/pause_tracker.h"
#include "node/watch/spool.h"
#include "tests/unit/unit.h"

#define GLOO_LINE "[rank0]: RuntimeError: Timed out waiting 3000ms for recv operation to complete\n"

static void step(struct pause_tracker *tracker, uint32_t pause_s, int times)
{
	for (; times > 0; times--) {
		for (uint32_t second = 0; second < pause_s; second++)
			pause_tracker_note(tracker, false);
		pause_tracker_note(tracker, true);
	}
}

static uint32_t seconds_until(struct pause_tracker tracker,
			      bool (*holds)(const struct pause_tracker *))
{
	while (!holds(&tracker))
		pause_tracker_note(&tracker, false);
	return tracker.pause_s;
}

TEST(test_a_start_up_and_checkpoints_do_not_delay_the_next_stall)
{
	struct pause_tracker tracker = { 0 };

	step(&tracker, 200, 1);
	step(&tracker, 30, 2);
	for (int i = 0; i < 3 * PAUSE_SERIES_MAX; i++) {
		assert_int_equal(seconds_until(tracker, pause_tracker_is_stalled),
				 PAUSE_STALL_MIN_S);
		step(&tracker, 0, PAUSE_STEADY_S);
		step(&tracker, 60, 1);
	}
}

TEST(test_long_steps_soon_are_no_stalls_and_one_longer_pause_changes_nothing)
{
	struct pause_tracker tracker = { 0 };

	step(&tracker, 20, PAUSE_SERIES_MIN);
	assert_int_equal(seconds_until(tracker, pause_tracker_is_stalled), 27);
	step(&tracker, 500, 1);
	assert_int_equal(seconds_until(tracker, pause_tracker_is_stalled), 27);
	step(&tracker, 0, PAUSE_STEADY_S);
	assert_int_equal(seconds_until(tracker, pause_tracker_is_stalled), PAUSE_STALL_MIN_S);
}

TEST(test_long_steps_are_no_pause_but_a_rare_wait_soon_is)
{
	struct pause_tracker tracker = { 0 };

	step(&tracker, 12, 5);
	assert_int_equal(seconds_until(tracker, pause_tracker_is_paused), 13);
	step(&tracker, 0, 5);
	assert_int_equal(seconds_until(tracker, pause_tracker_is_paused), 3);
}

static void write_to(const char *path, const char *mode, const char *text)
{
	_cleanup_(fclosep) FILE *file = fopen(path, mode);

	require(file && fputs(text, file) >= 0);
}

TEST(test_a_log_is_followed_through_half_lines_truncation_and_replacement)
{
	char path[] = "/tmp/hangdx-tail-XXXXXX";
	struct log_tail *tail;

	close(mkstemp(path));
	write_to(path, "a", GLOO_LINE);
	require(log_tail_create(path, &tail) == 0);
	assert_false(log_tail_read(tail).has_timeout);
	write_to(path, "a", "step 1\nTimed out waiting 3000ms for send");
	assert_false(log_tail_read(tail).has_timeout);
	write_to(path, "a", " operation to complete\n");
	assert_true(log_tail_read(tail).has_timeout);
	assert_false(log_tail_read(tail).has_timeout);
	write_to(path, "w", GLOO_LINE);
	assert_true(log_tail_read(tail).has_timeout);
	unlink(path);
	assert_false(log_tail_read(tail).has_timeout);
	write_to(path, "w", GLOO_LINE);
	assert_true(log_tail_read(tail).has_timeout);
	log_tail_destroy(tail);
	unlink(path);
}

TEST(test_the_spool_is_bounded_keeps_timeouts_longest_and_outlasts_its_agent)
{
	char folder[] = "/tmp/hangdx-spool-XXXXXX";
	struct spool *spool;
	uv_loop_t loop;

	require(!loop_init(&loop, NULL) && mkdtemp(folder) &&
		spool_create(&loop, folder, &spool) == 0);
	for (uint64_t id = 1; id <= SPOOL_ITEMS_MAX + 2; id++) {
		const struct timeout_capture timeout_capture = {
			.id = id,
			.alarm = { .time_ns = (int64_t)id,
				   .kind = id == 1 ? ALARM_TIMEOUT : ALARM_ENDED },
		};

		assert_int_equal(spool_add(spool, &timeout_capture), 0);
	}
	spool_close(spool);

	require(spool_create(&loop, folder, &spool) == 0);
	assert_null(spool_get(spool, SPOOL_ITEMS_MAX));
	assert_int_equal(spool_get(spool, 0)->id, 1);
	assert_int_equal(spool_get(spool, 1)->id, 4);
	while (spool_get(spool, 0))
		spool_remove(spool, spool_get(spool, 0)->id);
	spool_close(spool);
	loop_deinit(&loop);
	assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_start_up_and_checkpoints_do_not_delay_the_next_stall),
		cmocka_unit_test(
			test_long_steps_soon_are_no_stalls_and_one_longer_pause_changes_nothing),
		cmocka_unit_test(test_long_steps_are_no_pause_but_a_rare_wait_soon_is),
		cmocka_unit_test(
			test_a_log_is_followed_through_half_lines_truncation_and_replacement),
		cmocka_unit_test(
			test_the_spool_is_bounded_keeps_timeouts_longest_and_outlasts_its_agent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
