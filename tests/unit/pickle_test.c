// SPDX-License-Identifier: MIT
#include "coordinator/dumps/pickle.h"

#include "tests/unit/unit.h"

#define parse(literal) pickle_parse(literal, sizeof(literal) - 1, &arena, &err, &root)

/* {"a": [1, -2, 300, 2**40, -2**40, 2**70, True, None, 1.5], "b": ("x", "x")}, protocol 4 */
#define SAMPLE                                                                                   \
	"\x80\x04\x95\x00\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x01\x61\x94]\x94(K\x01J\xfe\xff" \
	"\xff\xffM,\x01\x8a\x06\x00\x00\x00\x00\x00\x01\x8a\x06\x00\x00\x00\x00\x00\xff\x8a\x09" \
	"\x00\x00\x00\x00\x00\x00\x00\x00@\x88NG?\xf8\x00\x00\x00\x00\x00\x00\x65\x8c\x01\x62"   \
	"\x94\x8c\x01x\x94h\x04\x86\x94u."

static struct arena arena;
static struct error err;
static struct value *root;

static int set_up(_unused_ void **state)
{
	arena = ARENA_INIT(16 << 20);
	return 0;
}

static int tear_down(_unused_ void **state)
{
	arena_deinit(&arena);
	return 0;
}

TEST(test_plain_data_is_read)
{
	const int64_t expected[] = { 1, -2, 300, INT64_C(1) << 40, -(INT64_C(1) << 40) };
	int64_t number;

	assert_int_equal(parse(SAMPLE), 0);

	const struct value *list = value_field(root, "a");
	assert_int_equal(value_count(list, VALUE_LIST), 9);
	for (uint32_t i = 0; i < ARRAY_SIZE(expected); i++) {
		require(value_integer(value_item(list, i), &number));
		assert_int_equal(number, expected[i]);
	}
	assert_false(value_integer(value_item(list, 5), &number));
	assert_true(value_is_text(value_item(value_field(root, "b"), 1), "x"));
}

TEST(test_every_instruction_that_imports_calls_or_builds_is_refused)
{
	/* GLOBAL, STACK_GLOBAL, REDUCE, BUILD, INST, OBJ, NEWOBJ(_EX), EXT1/2/4, (BIN)PERSID */
	for (const char *opcode = "c\x93Rbio\x81\x92\x82\x83\x84PQ"; *opcode; opcode++) {
		char bytes[] = "\x80\x02))?os\ngetpid\n.";

		bytes[4] = *opcode;
		assert_int_equal(parse(bytes), -EBADMSG);
		assert_contains(err.message, "at byte 4 is not plain data");
	}
}

TEST(test_every_truncation_is_refused)
{
	for (size_t size = 0; size < sizeof(SAMPLE) - 1; size++) {
		_cleanup_(freep) char *copy = malloc(size + !size);

		require(copy);
		memcpy(copy, SAMPLE, size);
		assert_int_equal(pickle_parse(copy, size, &arena, &err, &root), -EBADMSG);
		assert_contains(err.message, "cut short");
	}
}

TEST(test_misuse_of_the_stack_or_the_memo_is_refused)
{
	assert_int_equal(parse("."), -EBADMSG);
	assert_int_equal(parse("NN."), -EBADMSG);
	assert_int_equal(parse("Na."), -EBADMSG);
	assert_int_equal(parse("NNa."), -EBADMSG);
	assert_int_equal(parse("]Ne."), -EBADMSG);
	assert_int_equal(parse("](Na."), -EBADMSG);
	assert_int_equal(parse("}(Nu."), -EBADMSG);
	assert_int_equal(parse("N\x87."), -EBADMSG);
	assert_int_equal(parse("q\x00."), -EBADMSG);
	assert_int_equal(parse("h\x00."), -EBADMSG);
	assert_int_equal(parse("Nr\xff\xff\xff\xff."), -EBADMSG);
	assert_int_equal(parse("X\xff\xff\xff\xff."), -EBADMSG);
}

TEST(test_value_may_hold_itself)
{
	assert_int_equal(parse("]q\x00h\x00\x61."), 0);
	assert_ptr_equal(value_item(root, 0), root);
}

TEST(test_depth_and_size_are_bounded_by_memory_alone)
{
	static char bytes[1 << 20];

	memset(bytes, 0x85, sizeof(bytes)); /* a tuple around the last value */
	bytes[0] = 'N';
	bytes[100000] = '.';
	assert_int_equal(pickle_parse(bytes, sizeof(bytes), &arena, &err, &root), 0);
	memset(bytes, '(', sizeof(bytes));
	assert_int_equal(pickle_parse(bytes, sizeof(bytes), &arena, &err, &root), -EBADMSG);
	memset(bytes, 'N', sizeof(bytes));
	assert_int_equal(pickle_parse(bytes, sizeof(bytes), &arena, &err, &root), -ENOMEM);
}

TEST(test_any_changed_byte_gives_a_value_or_an_error)
{
	char bytes[] = SAMPLE;

	for (size_t at = 0; at < sizeof(bytes) - 1; at++) {
		for (int change = 0; change < 256; change++) {
			bytes[at]++;
			root = NULL;

			int result = parse(bytes);
			assert_true(result == -EBADMSG || (result == 0 && root));
			arena_deinit(&arena);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_plain_data_is_read, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			test_every_instruction_that_imports_calls_or_builds_is_refused, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(test_every_truncation_is_refused, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(test_misuse_of_the_stack_or_the_memo_is_refused,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_value_may_hold_itself, set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_depth_and_size_are_bounded_by_memory_alone,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_any_changed_byte_gives_a_value_or_an_error,
						set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
