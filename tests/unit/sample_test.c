// SPDX-License-Identifier: MIT
#include "protocol/sample.h"

#include "tests/unit/unit.h"

static struct activity waiting = { .stack_id = 1 }, still_waiting = { .stack_id = 1 };
static struct activity working = { .stack_id = 2 };
static struct thread threads[] = { { .tid = 50, .activity = &waiting },
				   { .tid = 7, .activity = &waiting },
				   { .tid = 60, .activity = &waiting } };
static const struct sample first = { .threads = threads,
				     .thread_count = 3,
				     .recorder = &(struct recorder){ .issued = 4 },
				     .gaps = &(struct gap){ "unseen", "" },
				     .gap_count = 1 };

static int fill(uint32_t a, uint32_t b, uint32_t c, const struct sample *previous)
{
	struct thread bare[] = { { .tid = a }, { .tid = b }, { .tid = c } };

	return sample_fill_unchanged(&(struct sample){ .threads = bare, .thread_count = 3 },
				     previous);
}

TEST(test_threads_are_found_though_the_main_one_is_out_of_order)
{
	for_each_item(thread, threads, ARRAY_SIZE(threads))
		assert_ptr_equal(sample_thread(&first, thread->tid), thread);
	assert_null(sample_thread(&first, 8));
	assert_null(sample_thread(&(struct sample){ 0 }, 50));
}

TEST(test_only_changes_are_kept_and_the_rest_comes_back)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct thread later[] = { { .tid = 50, .activity = &still_waiting, .cpu_us = 9 },
				  { .tid = 7, .activity = &working },
				  { .tid = 61, .activity = &waiting } };
	struct sample second = first, changes;

	second.threads = later;
	second.recorder = &(struct recorder){ .issued = 4 };
	require(sample_drop_unchanged(&second, &first, &arena, &changes) == 0);
	assert_null(changes.threads[0].activity);
	assert_true(changes.threads[1].activity && changes.threads[2].activity);
	assert_true(changes.same_recorder && !changes.recorder);
	assert_true(changes.same_gaps && !changes.gap_count);

	assert_int_equal(sample_fill_unchanged(&changes, &first), 0);
	assert_true(codec_equal(&sample_codec, &changes, &second));
}

TEST(test_a_thread_that_is_as_it_was_takes_no_room_unless_it_has_moved_in_the_list)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct thread later[] = { threads[0], threads[2] };
	struct sample second = { .threads = later, .thread_count = 2 }, changes;

	require(sample_drop_unchanged(&second, &first, &arena, &changes) == 0);
	assert_int_equal(changes.threads[0].tid, 0);
	assert_int_equal(changes.threads[1].tid, 60);
	assert_int_equal(sample_fill_unchanged(&changes, &first), 0);
	assert_true(codec_equal(&sample_codec, &changes, &second));
	assert_int_equal(fill(0, 0, 0, &second), -EBADMSG);
}

TEST(test_what_has_gone_is_not_brought_back)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct sample exited = { .status = SAMPLE_EXITED }, changes;

	require(sample_drop_unchanged(&exited, &first, &arena, &changes) == 0);
	assert_int_equal(sample_fill_unchanged(&changes, &first), 0);
	assert_true(codec_equal(&sample_codec, &changes, &exited));
}

TEST(test_threads_that_are_unknown_repeated_or_unsorted_are_refused)
{
	assert_int_equal(fill(50, 7, 60, &first), 0);
	assert_int_equal(fill(50, 7, 60, NULL), -EBADMSG);
	assert_int_equal(fill(50, 7, 61, &first), -EBADMSG);
	assert_int_equal(fill(50, 60, 7, &first), -EBADMSG);
	assert_int_equal(fill(50, 7, 7, &first), -EBADMSG);
	assert_int_equal(fill(50, 7, 50, &first), -EBADMSG);
}

TEST(test_gaps_are_noted_once_up_to_their_limit)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct sample sample = { 0 };

	sample_add_gap(&sample, &arena, "odd\nname", NULL);
	sample_add_gap(&sample, &arena, "odd\nname", NULL);
	require(sample.gap_count == 1);
	assert_string_equal(sample.gaps[0].what, "odd\\x0aname");
	assert_string_equal(sample.gaps[0].remedy, "");
	for (int i = 0; i < 2 * SAMPLE_GAPS_MAX; i++)
		sample_add_gap(&sample, &arena, arena_printf(&arena, "gap %d", i), "");
	assert_int_equal(sample.gap_count, SAMPLE_GAPS_MAX);
}

TEST(test_every_value_has_a_name)
{
	for (int kind = 0; kind <= WAIT_PAGE_FAULT; kind++)
		assert_non_null(wait_kind_name(kind));
	for (int value = 0; value <= THREAD_ZOMBIE; value++)
		assert_non_null(thread_state_name(value));
	for (int status = 0; status <= SAMPLE_FAILED; status++)
		assert_non_null(sample_status_name(status));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_threads_are_found_though_the_main_one_is_out_of_order),
		cmocka_unit_test(test_only_changes_are_kept_and_the_rest_comes_back),
		cmocka_unit_test(
			test_a_thread_that_is_as_it_was_takes_no_room_unless_it_has_moved_in_the_list),
		cmocka_unit_test(test_what_has_gone_is_not_brought_back),
		cmocka_unit_test(test_threads_that_are_unknown_repeated_or_unsorted_are_refused),
		cmocka_unit_test(test_gaps_are_noted_once_up_to_their_limit),
		cmocka_unit_test(test_every_value_has_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
