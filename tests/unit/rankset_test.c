// SPDX-License-Identifier: MIT
#include "protocol/rankset.h"

#include "tests/unit/unit.h"

#define VALID(...) rankset_is_valid(&(struct rankset){ (struct rank_range[]){ __VA_ARGS__ }, 2 })

TEST(test_ranks_in_any_order_become_ranges)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct rankset set = rankset_of(&arena, (uint32_t[]){ 9, 1, 0, 5, 2, 1, 8 }, 7);

	assert_string_equal(rankset_text(&set, &arena, SIZE_MAX), "0-2,5,8-9");
	set = rankset_of(&arena, NULL, 0);
	assert_string_equal(rankset_text(&set, &arena, 80), "");
}

TEST(test_every_set_of_ten_ranks_knows_its_members)
{
	for (unsigned bits = 0; bits < 1 << 10; bits++) {
		_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
		struct rankset set = { 0 };

		for (uint32_t rank = 0; rank < 10; rank++) {
			if (bits >> rank & 1)
				rankset_append(&set, &arena, rank);
		}
		assert_true(rankset_is_valid(&set));
		assert_int_equal(rankset_size(&set), __builtin_popcount(bits));
		assert_int_equal(set.range_count, __builtin_popcount(bits & ~(bits << 1)));
		for (uint32_t rank = 0; rank <= 10; rank++)
			assert_int_equal(rankset_contains(&set, rank), bits >> rank & 1);
	}
}

TEST(test_text_fits_any_width_and_counts_what_it_leaves_out)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(1 << 20);
	struct rankset set = { 0 };

	for (uint32_t rank = 0; rank < 512; rank += 8)
		rankset_append(&set, &arena, rank);
	assert_string_equal(rankset_text(&set, &arena, 15), "0,8,16,+61 more");
	assert_string_equal(rankset_text(&set, &arena, 0), "0,+63 more");
	for (size_t width = 10; width < 300; width++) {
		const char *text = rankset_text(&set, &arena, width), *more = strchr(text, '+');
		long count = more ? strtol(more, NULL, 10) : 1;

		assert_true(strlen(text) <= width);
		for (const char *at = text; *at; at++)
			count += *at == ',';
		assert_int_equal(count, 64);
	}
}

TEST(test_ranges_from_a_peer_are_checked)
{
	assert_true(VALID({ 0, 3 }, { 5, RANKS_MAX - 1 }));
	assert_false(VALID({ 0, 3 }, { 5, RANKS_MAX }));
	assert_false(VALID({ 0, 3 }, { 3, 5 }));
	assert_false(VALID({ 5, 6 }, { 0, 3 }));
	assert_false(VALID({ 0, 3 }, { 6, 5 }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranks_in_any_order_become_ranges),
		cmocka_unit_test(test_every_set_of_ten_ranks_knows_its_members),
		cmocka_unit_test(test_text_fits_any_width_and_counts_what_it_leaves_out),
		cmocka_unit_test(test_ranges_from_a_peer_are_checked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
