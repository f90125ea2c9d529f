// SPDX-License-Identifier: MIT
#include "node/process/mappings.h"

#include "base/cleanup.h"
#include "tests/unit/unit.h"

static void parse(struct mappings *mappings, const char *text)
{
	require(mappings_parse(mappings, strdup(text)) == 0);
}

TEST(test_paths_keep_their_spaces_and_lose_the_deleted_mark)
{
	_cleanup_(mappings_deinit) struct mappings mappings = { 0 };

	parse(&mappings, "1000-2000 r-xp 00003000 fd:01 77      /my lib/a b.so (deleted)\n"
			 "2000-3000 rw-s 00000000 00:00 0 \n");
	require(mappings.count == 2);
	assert_string_equal(mappings.items[0].path, "/my lib/a b.so");
	assert_true(mappings.items[0].deleted && mappings.items[0].executable);
	assert_int_equal(mappings.items[0].offset, 0x3000);
	assert_string_equal(mappings.items[1].path, "");
	assert_true(mappings.items[1].shared && !mappings.items[1].deleted);
	assert_ptr_equal(mappings_find_code(&mappings, "a b"), mappings.items);
}

TEST(test_an_address_belongs_to_the_mapping_that_starts_there)
{
	_cleanup_(mappings_deinit) struct mappings mappings = { 0 };

	assert_null(mappings_find(&mappings, 0x1000));
	parse(&mappings, "1000-2000 r--p 0 00:00 0\n2000-3000 r--p 0 00:00 0\n");
	assert_null(mappings_find(&mappings, 0xfff));
	assert_ptr_equal(mappings_find(&mappings, 0x1fff), &mappings.items[0]);
	assert_ptr_equal(mappings_find(&mappings, 0x2000), &mappings.items[1]);
	assert_null(mappings_find(&mappings, 0x3000));
}

TEST(test_a_library_is_told_from_a_data_file)
{
	_cleanup_(mappings_deinit) struct mappings mappings = { 0 };

	parse(&mappings, "1000-2000 r--p 0 fd:01 5 /a.so\n2000-3000 r-xp 1000 fd:01 5 /a.so\n"
			 "3000-4000 ---p 0 00:00 0\n4000-5000 rw-p 2000 fd:01 5 /a.so\n"
			 "5000-6000 rw-p 0 fd:01 6 /shard.bin\n");
	require(mappings.count == 5);
	for (size_t i = 0; i < mappings.count; i++)
		assert_int_equal(mappings.items[i].of_program, i != 2 && i != 4);
}

TEST(test_a_list_that_changed_while_it_was_read_stays_in_order)
{
	_cleanup_(mappings_deinit) struct mappings mappings = { 0 };

	parse(&mappings, "1000-2000 r--p 0 00:00 0\n3000-4000 r--p 0 00:00 0\n"
			 "3000-6000 rw-p 0 00:00 0\nnonsense\n7000-\n7000-8000 r");
	require(mappings.count == 2);
	assert_int_equal(mappings.items[1].end, 0x6000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_paths_keep_their_spaces_and_lose_the_deleted_mark),
		cmocka_unit_test(test_an_address_belongs_to_the_mapping_that_starts_there),
		cmocka_unit_test(test_a_library_is_told_from_a_data_file),
		cmocka_unit_test(test_a_list_that_changed_while_it_was_read_stays_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
