// SPDX-License-Identifier: MIT
/* The steps that BPF takes, on the host, over a stack made of words. */
#include "bpf/steps.h"

#include "base/cleanup.h"
#include "node/python/calls.h"
#include "tests/unit/unit.h"

#define STACK_START 0x10000
#define STACK_WORDS (16 * MEMORY_LINE_SIZE / 8)
#define RANDOM_TURNS 200000

static uint64_t stack[STACK_WORDS];
static struct memory_cache cache;

static bool fetch(enum walk_stop stop)
{
	uint64_t offset = cache.wanted - STACK_START;

	if (stop != WALK_WANTS_MEMORY)
		return false;
	if (offset < sizeof(stack))
		memcpy(memory_room(&cache), &stack[offset / 8], MEMORY_LINE_SIZE);
	memory_filled(&cache, offset < sizeof(stack));
	return true;
}

static enum walk_stop step(struct native_cursor *cursor, const struct unwind_rule *rule)
{
	enum walk_stop stop;
	int fetches = 0;

	memory_clear(&cache);
	while (fetch(stop = native_step(&cache, cursor, rule)))
		require(++fetches < MEMORY_LINES);
	return stop;
}

static struct native_cursor at_top(void)
{
	return (struct native_cursor){ .values[REG_SP] = STACK_START,
				       .known = REG_BIT(REG_SP) | REG_BIT(REG_PC),
				       .after_call = true };
}

static struct unwind_rule frame_based_on(int base, int size)
{
	return (struct unwind_rule){ .saved = REG_BIT(REG_FP) | REG_BIT(REG_RETURN),
				     .offsets = { [REG_FP] = -16, [REG_RETURN] = -8 },
				     .base = base,
				     .base_offset = size,
				     .return_register = REG_RETURN };
}

TEST(test_a_register_is_known_once_a_callee_has_saved_it)
{
	const struct unwind_rule by_sp = frame_based_on(REG_SP, 32),
				 by_fp = frame_based_on(REG_FP, 16);
	struct native_cursor cursor = at_top();

	stack[2] = STACK_START + 8 * 500;
	stack[3] = 0x401234;
	stack[501] = 0x405678;
	assert_int_equal(step(&cursor, &by_fp), WALK_NO_REGISTER);
	assert_int_equal(step(&cursor, &by_sp), WALK_GOING);
	assert_int_equal(native_address(&cursor), 0x401233);
	assert_int_equal(step(&cursor, &by_fp), WALK_GOING);
	assert_int_equal(native_address(&cursor), 0x405677);
	assert_int_equal(cursor.values[REG_SP], STACK_START + 8 * 502);
}

TEST(test_only_a_signal_frame_may_lead_down_the_stack)
{
	struct unwind_rule rule = frame_based_on(REG_SP, -32);
	struct native_cursor cursor = at_top();

	cursor.values[REG_SP] += 64;
	stack[3] = 0x401234;
	assert_int_equal(step(&cursor, &rule), WALK_CORRUPT);
	rule.flags = RULE_SIGNAL;
	assert_int_equal(step(&cursor, &rule), WALK_GOING);
	assert_int_equal(native_address(&cursor), 0x401234);
}

TEST(test_any_rule_either_moves_the_cursor_or_leaves_it_alone)
{
	unsigned int seed = 1, moved = 0;

	for_each_item(word, stack, STACK_WORDS)
		*word = STACK_START + rand_r(&seed) % STACK_WORDS * 8;
	for (int turn = 0; turn < RANDOM_TURNS; turn++) {
		struct native_cursor before = at_top(), cursor;
		struct unwind_rule rule;

		for_each_item(byte, (uint8_t *)&rule, sizeof(rule))
			*byte = rand_r(&seed);
		if (turn % 2) { /* plausible enough to get further */
			rule.base = REG_SP;
			rule.base_offset = rule.base_offset % 1024 * 8;
			rule.return_register = REG_RETURN;
			rule.offsets[REG_RETURN] %= 64;
		}
		cursor = before;
		if (step(&cursor, &rule) == WALK_GOING)
			moved++;
		else
			assert_memory_equal(&cursor, &before, sizeof(cursor));
	}
	assert_true(moved > RANDOM_TURNS / 100);
}

TEST(test_a_line_table_that_is_cut_short_gives_no_wrong_line)
{
	/* Two instructions on the first line, one a line later, and one 100 lines after that. */
	static const uint8_t table[] = { 0x81, 0, 0xd8, 0, 0, 0xe8, 0x48, 0x03 };

	assert_int_equal(python_line_at(11, table, sizeof(table), 7, 2), 7);
	assert_int_equal(python_line_at(11, table, sizeof(table), 7, 4), 8);
	assert_int_equal(python_line_at(11, table, sizeof(table), 7, 6), 108);
	assert_int_equal(python_line_at(11, table, sizeof(table), 7, 8), 0);
	for (size_t size = 0; size < sizeof(table); size++)
		assert_int_equal(python_line_at(11, table, size, 7, 6), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_register_is_known_once_a_callee_has_saved_it),
		cmocka_unit_test(test_only_a_signal_frame_may_lead_down_the_stack),
		cmocka_unit_test(test_any_rule_either_moves_the_cursor_or_leaves_it_alone),
		cmocka_unit_test(test_a_line_table_that_is_cut_short_gives_no_wrong_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
