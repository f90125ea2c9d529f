// SPDX-License-Identifier: MIT
#include "protocol/codec.h"

#include "base/text.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

struct part {
	const char *name;
};

struct whole {
	const char *text;
	uint64_t wide;
	int64_t offset;
	double ratio;
	struct part embedded, *pointed, *parts;
	uint32_t *numbers;
	uint32_t part_count, number_count;
	int16_t small;
	uint8_t narrow, colour;
	bool on;
};

/* clang-format off */
static const struct codec_type part_codec = CODEC_TYPE(part, CODEC_TEXT(1, part, name));
static const struct codec_type whole_codec = CODEC_TYPE(whole,
	CODEC_TEXT(1, whole, text),
	CODEC_UINT(2, whole, wide),
	CODEC_UINT(3, whole, narrow),
	CODEC_INT(4, whole, offset),
	CODEC_INT(5, whole, small),
	CODEC_DOUBLE(6, whole, ratio),
	CODEC_ENUM(7, whole, colour, 2),
	CODEC_STRUCT(8, whole, embedded, part_codec),
	CODEC_POINTER(9, whole, pointed, part_codec),
	CODEC_ARRAY(10, whole, parts, part_count, part_codec, 2),
	CODEC_NUMBERS(11, whole, numbers, number_count, 2),
	CODEC_BOOL(CODEC_KEY_MAX, whole, on));
/* clang-format on */

static struct part parts[] = { { "a" }, { "b" }, { "c" } };
static uint32_t numbers[] = { 1, UINT32_MAX, 3 };
static const struct whole example = { .text = "naïve",
				      .wide = UINT64_MAX,
				      .narrow = UINT8_MAX,
				      .offset = INT64_MIN,
				      .small = INT16_MIN,
				      .ratio = -0.25,
				      .colour = 2,
				      .embedded = { "in" },
				      .pointed = &parts[2],
				      .parts = parts,
				      .part_count = 2,
				      .numbers = numbers,
				      .number_count = 2,
				      .on = true };

static struct arena arena;
static msgpack_sbuffer packed;
static struct whole decoded;
static struct error err;

static int start(void **state _unused_)
{
	arena = ARENA_INIT(64 << 20);
	msgpack_sbuffer_init(&packed);
	return 0;
}

static int finish(void **state _unused_)
{
	arena_deinit(&arena);
	msgpack_sbuffer_destroy(&packed);
	return 0;
}

static int decode(const void *bytes, size_t size)
{
	return codec_decode(&whole_codec, bytes, size, &arena, &err, &decoded);
}

static void round_trip(const struct whole *value)
{
	msgpack_sbuffer_clear(&packed);
	require(codec_encode(&whole_codec, value, &packed) == 0);
	require(decode(packed.data, packed.size) == 0);
}

static void assert_refused(const void *bytes, size_t size, const char *reason)
{
	assert_int_equal(decode(bytes, size), -EBADMSG);
	assert_contains(err.message, reason);
}

static void assert_is_example(const struct whole *value)
{
	assert_string_equal(value->text, "naïve");
	assert_true(value->wide == UINT64_MAX && value->narrow == UINT8_MAX);
	assert_true(value->offset == INT64_MIN && value->small == INT16_MIN);
	assert_true(value->ratio == -0.25 && value->colour == 2 && value->on);
	assert_string_equal(value->embedded.name, "in");
	assert_string_equal(value->pointed->name, "c");
	assert_true(value->part_count == 2 && value->number_count == 2);
	assert_string_equal(value->parts[1].name, "b");
	assert_int_equal(value->numbers[1], UINT32_MAX);
}

TEST(test_every_kind_of_field_survives_a_round_trip)
{
	round_trip(&example);
	assert_is_example(&decoded);
}

TEST(test_a_copy_shares_nothing_with_its_original)
{
	struct whole copy;

	assert_int_equal(codec_copy(&whole_codec, &example, &arena, &copy), 0);
	assert_is_example(&copy);
	assert_true(copy.text != example.text && copy.pointed != example.pointed);
	assert_true(copy.parts != example.parts && copy.numbers != example.numbers);
}

TEST(test_a_change_in_any_field_is_a_difference)
{
	round_trip(&example);
	assert_true(codec_equal(&whole_codec, &example, &decoded));
	for_each_item(field, whole_codec.fields, whole_codec.field_count) {
		struct whole changed = example;
		char *bytes = (char *)&changed;

		if (field->count_offset)
			bytes[field->count_offset]--;
		else
			memset(bytes + field->offset, 0, field->size ?: sizeof(void *));
		assert_false(codec_equal(&whole_codec, &example, &changed));
	}
	decoded.numbers[0]++;
	assert_false(codec_equal(&whole_codec, &example, &decoded));
}

TEST(test_empty_values_take_no_room_and_text_is_never_null)
{
	round_trip(&(struct whole){ 0 });
	assert_int_equal(packed.size, 1);
	assert_string_equal(decoded.text, "");
	assert_string_equal(decoded.embedded.name, "");
	assert_null(decoded.pointed);

	round_trip(&(struct whole){ .pointed = &(struct part){ 0 } });
	assert_string_equal(decoded.pointed->name, "");
}

TEST(test_text_is_escaped_by_decoding_and_by_copying)
{
	struct whole hostile = { .text = "\x1b[2J" }, copy;

	round_trip(&hostile);
	codec_copy(&whole_codec, &hostile, &arena, &copy);
	assert_string_equal(decoded.text, "\\x1b[2J");
	assert_string_equal(copy.text, "\\x1b[2J");
}

TEST(test_what_is_too_long_is_cut_at_its_limit)
{
	static char text[CODEC_TEXT_MAX + 100];

	memset(text, 'a', sizeof(text) - 1);
	round_trip(&(struct whole){ .text = text,
				    .parts = parts,
				    .part_count = 3,
				    .numbers = numbers,
				    .number_count = 3 });
	assert_int_equal(strlen(decoded.text), CODEC_TEXT_MAX);
	assert_true(decoded.part_count == 2 && decoded.number_count == 2);
}

TEST(test_keys_and_enum_values_of_a_later_release_are_passed_over)
{
	assert_int_equal(decode(BYTES("\x85\x20\x91\x01\x7f\x01\xa1k\x01\x07\x03\x03\x09")), 0);
	assert_int_equal(decoded.colour, 0);
	assert_int_equal(decoded.narrow, 9);
}

TEST(test_a_bad_field_is_refused_by_name)
{
	assert_refused(BYTES("\x81\x01\x05"), "whole.text");
	assert_refused(BYTES("\x81\x02\xff"), "whole.wide");
	assert_refused(BYTES("\x81\x03\xcd\x01\x00"), "whole.narrow");
	assert_refused(BYTES("\x82\x03\x01\x03\x01"), "whole.narrow");
	assert_refused(BYTES("\x81\x04\xcf\x80\0\0\0\0\0\0\0"), "whole.offset");
	assert_refused(BYTES("\x81\x05\xcd\x80\x00"), "whole.small");
	assert_refused(BYTES("\x81\x06\x01"), "whole.ratio");
	assert_refused(BYTES("\x81\x07\xff"), "whole.colour");
	assert_refused(BYTES("\x81\x09\x81\x01\xc3"), "part.name");
	assert_refused(BYTES("\x81\x0a\x93\x80\x80\x80"), "whole.parts");
	assert_refused(BYTES("\x81\x0b\xc4\x03\0\0\0"), "whole.numbers");
	assert_refused(BYTES("\x81\x0b\xc4\x0c\0\0\0\0\0\0\0\0\0\0\0\0"), "whole.numbers");
	assert_refused(BYTES("\x81\x3f\x01"), "whole.on");
	assert_refused(BYTES("\x90"), "not a map");
	assert_refused(BYTES("\x80\x80"), "malformed");
}

TEST(test_deep_nesting_is_refused)
{
	static char bytes[100000] = "\x81\x20";

	memset(bytes + 2, 0x91, sizeof(bytes) - 3);
	assert_refused(bytes, sizeof(bytes), "malformed");
}

TEST(test_every_truncation_is_refused)
{
	round_trip(&example);
	for (size_t size = 0; size < packed.size; size++)
		assert_refused(packed.data, size, "malformed");
}

TEST(test_any_changed_byte_gives_an_error_or_a_sound_value)
{
	round_trip(&example);
	for_each_item(byte, packed.data, packed.size) {
		for (int turn = 0; turn < 256; turn++) {
			*byte = (char)(*byte + 1);
			arena_deinit(&arena);

			int result = decode(packed.data, packed.size);
			assert_true(result == 0 || result == -EBADMSG);
			assert_true(text_is_plain(decoded.text, strlen(decoded.text)));
			assert_true(decoded.part_count <= 2 && decoded.number_count <= 2);
		}
	}
}

TEST(test_a_full_arena_is_an_error)
{
	round_trip(&example);
	arena_deinit(&arena);
	arena.limit = 32;
	assert_int_equal(decode(packed.data, packed.size), -ENOMEM);
	assert_int_equal(codec_copy(&whole_codec, &example, &arena, &decoded), -ENOMEM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_every_kind_of_field_survives_a_round_trip,
						start, finish),
		cmocka_unit_test_setup_teardown(test_a_copy_shares_nothing_with_its_original, start,
						finish),
		cmocka_unit_test_setup_teardown(test_a_change_in_any_field_is_a_difference, start,
						finish),
		cmocka_unit_test_setup_teardown(
			test_empty_values_take_no_room_and_text_is_never_null, start, finish),
		cmocka_unit_test_setup_teardown(test_text_is_escaped_by_decoding_and_by_copying,
						start, finish),
		cmocka_unit_test_setup_teardown(test_what_is_too_long_is_cut_at_its_limit, start,
						finish),
		cmocka_unit_test_setup_teardown(
			test_keys_and_enum_values_of_a_later_release_are_passed_over, start,
			finish),
		cmocka_unit_test_setup_teardown(test_a_bad_field_is_refused_by_name, start, finish),
		cmocka_unit_test_setup_teardown(test_deep_nesting_is_refused, start, finish),
		cmocka_unit_test_setup_teardown(test_every_truncation_is_refused, start, finish),
		cmocka_unit_test_setup_teardown(
			test_any_changed_byte_gives_an_error_or_a_sound_value, start, finish),
		cmocka_unit_test_setup_teardown(test_a_full_arena_is_an_error, start, finish),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
