// SPDX-License-Identifier: MIT
#include "protocol/dictionary.h"

#include "tests/unit/unit.h"

static struct dictionary dictionary;

static int start(void **state _unused_)
{
	dictionary = DICTIONARY_INIT(16 << 20);
	return 0;
}

static int finish(void **state _unused_)
{
	dictionary_deinit(&dictionary);
	return 0;
}

static const struct stack *add(struct frame frame)
{
	return dictionary_add_stack(&dictionary,
				    &(struct stack){ .frames = &frame, .frame_count = 1 });
}

TEST(test_a_stack_is_kept_once_whatever_id_it_claims)
{
	const struct stack *first = add((struct frame){ .function = "step" });

	require(first);
	struct stack claim = *first;
	claim.id = 7;
	assert_ptr_equal(dictionary_add_stack(&dictionary, &claim), first);
	assert_ptr_equal(dictionary_stack(&dictionary, first->id), first);
	assert_null(dictionary_stack(&dictionary, 7));
	assert_null(dictionary_stack(&dictionary, 0));

	claim = (struct stack){ first->id, first->frames, 1, "no rule" };
	assert_ptr_not_equal(dictionary_add_stack(&dictionary, &claim), first);
}

TEST(test_every_field_tells_frames_apart_and_order_is_kept)
{
	static const struct frame frames[] = {
		{ .line = 0 },	  { .function = "a" }, { .file = "a" },		 { .module = "a" },
		{ .address = 1 }, { .line = 1 },       { .kind = FRAME_PYTHON }, { .inlined = true }
	};
	const struct stack *previous = NULL;

	for_each_item(frame, frames, ARRAY_SIZE(frames)) {
		const struct stack *added = add(*frame);

		assert_non_null(added);
		assert_ptr_equal(dictionary_next_stack(&dictionary, previous), added);
		previous = added;
	}
	assert_null(dictionary_next_stack(&dictionary, previous));
}

/* Otherwise the samples that name it would lose it on the way to the hub or to a file. */
TEST(test_a_stack_keeps_its_id_however_its_text_is_escaped_and_cut)
{
	static char name[CODEC_TEXT_MAX + 16];

	for (size_t shift = 1; shift < 8; shift++) {
		memcpy(name, "\nabcdefg", shift);
		for (size_t at = shift; at < CODEC_TEXT_MAX + 8; at += 4)
			memcpy(name + at, "🙂", sizeof("🙂"));

		const struct stack *stack = add((struct frame){ .function = name });
		struct stack copy;

		require(stack);
		assert_ptr_equal(dictionary_add_stack(&dictionary, stack), stack);
		assert_int_equal(codec_copy(&stack_codec, stack, &dictionary.arena, &copy), 0);
		assert_ptr_equal(dictionary_add_stack(&dictionary, &copy), stack);
	}
}

TEST(test_members_are_known_by_their_ranks_in_order)
{
	struct members up = { .ranks = (uint32_t[]){ 1, 2 }, .count = 2 };
	struct members down = { .ranks = (uint32_t[]){ 2, 1 }, .count = 2 };
	const struct members *first = dictionary_add_members(&dictionary, &up);
	const struct members *second = dictionary_add_members(&dictionary, &down);

	require(first && second && first != second);
	assert_ptr_equal(dictionary_add_members(&dictionary, &up), first);
	assert_ptr_equal(dictionary_members(&dictionary, second->id), second);
	assert_ptr_equal(dictionary_next_members(&dictionary, first), second);
	assert_memory_equal(second->ranks, down.ranks, 2 * sizeof(uint32_t));
}

TEST(test_a_full_dictionary_keeps_what_it_has)
{
	uint32_t count = 0;

	dictionary.arena.limit = 1 << 16;
	while (add((struct frame){ .line = count }))
		count++;
	assert_true(count > 100);
	for (uint32_t line = 0; line < count; line++) {
		const struct stack *stack = add((struct frame){ .line = line });

		require(stack);
		assert_int_equal(stack->frames[0].line, line);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_a_stack_is_kept_once_whatever_id_it_claims,
						start, finish),
		cmocka_unit_test_setup_teardown(
			test_every_field_tells_frames_apart_and_order_is_kept, start, finish),
		cmocka_unit_test_setup_teardown(
			test_a_stack_keeps_its_id_however_its_text_is_escaped_and_cut, start,
			finish),
		cmocka_unit_test_setup_teardown(test_members_are_known_by_their_ranks_in_order,
						start, finish),
		cmocka_unit_test_setup_teardown(test_a_full_dictionary_keeps_what_it_has, start,
						finish),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
