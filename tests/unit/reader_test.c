// SPDX-License-Identifier: MIT
#include "base/reader.h"

#include "tests/unit/unit.h"

static const uint8_t bytes[] = { 1, 2, 3, 4, 5, 6, 7, 0xff };

TEST(test_numbers_are_read_in_either_order)
{
	struct reader reader = READER_INIT(bytes, sizeof(bytes));

	assert_int_equal(reader_le(&reader, 2), 0x0201);
	assert_int_equal(reader_be(&reader, 3), 0x030405);
	assert_int_equal(reader_left(&reader), 3);
	assert_true(reader_le_at(&reader, 0, 8) == UINT64_C(0xff07060504030201));
	assert_false(reader.failed);
}

TEST(test_a_read_past_the_end_fails_for_good)
{
	struct reader reader = READER_INIT(bytes, sizeof(bytes));

	assert_int_equal(reader_le_at(&reader, 5, 4), 0);
	assert_int_equal(reader_le_at(&reader, 0, 1), 0);
	assert_true(reader.failed);
}

TEST(test_huge_sizes_and_offsets_do_not_wrap)
{
	struct reader taking = READER_INIT(bytes, sizeof(bytes)), seeking = taking;

	assert_ptr_equal(reader_take(&taking, 4), bytes);
	assert_null(reader_take(&taking, SIZE_MAX - 1));
	reader_seek(&seeking, sizeof(bytes));
	assert_false(seeking.failed);
	assert_int_equal(reader_le_at(&seeking, SIZE_MAX, 2), 0);
	assert_true(taking.failed && seeking.failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_numbers_are_read_in_either_order),
		cmocka_unit_test(test_a_read_past_the_end_fails_for_good),
		cmocka_unit_test(test_huge_sizes_and_offsets_do_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
