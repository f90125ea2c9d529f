// SPDX-License-Identifier: MIT
#include "base/text.h"

#include <errno.h>

#include "base/cleanup.h"
#include "tests/unit/unit.h"

static void assert_escapes_to(const char *text, const char *expected)
{
	char escaped[TEXT_ESCAPED_SIZE(32)];

	assert_int_equal(text_escape(text, strlen(text), escaped), strlen(expected));
	assert_string_equal(escaped, expected);
	assert_int_equal(text_is_plain(text, strlen(text)), text_equal(text, expected));
}

TEST(test_valid_utf8_is_kept)
{
	assert_escapes_to("", "");
	assert_escapes_to("données/训练 🙂 a\\b", "données/训练 🙂 a\\b");
	assert_escapes_to("\xf4\x8f\xbf\xbf", "\xf4\x8f\xbf\xbf");
}

TEST(test_what_steers_a_terminal_is_escaped)
{
	assert_escapes_to("\x1b[2J\r\n\t\x7f", "\\x1b[2J\\x0d\\x0a\\x09\\x7f");
	assert_escapes_to("\xc2\x9b", "\\xc2\\x9b");
	assert_false(text_is_plain("a\0b", 3));
}

TEST(test_what_reorders_text_is_escaped)
{
	static const unsigned points[] = { 0x200e, 0x200f, 0x2028, 0x202e, 0x2066, 0x2069 };

	for_each_item(point, points, ARRAY_SIZE(points)) {
		unsigned char text[] = { 0xe2, 0x80 | (*point >> 6 & 0x3f),
					 0x80 | (*point & 0x3f) };

		assert_false(text_is_plain((char *)text, sizeof(text)));
	}
	assert_escapes_to("\xd8\x9c", "\\xd8\\x9c");
}

TEST(test_malformed_utf8_is_escaped)
{
	assert_escapes_to("\x80", "\\x80");
	assert_escapes_to("\xc0\xaf", "\\xc0\\xaf");
	assert_escapes_to("\xe0\x80\xaf", "\\xe0\\x80\\xaf");
	assert_escapes_to("\xed\xa0\x80", "\\xed\\xa0\\x80");
	assert_escapes_to("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");
	assert_escapes_to("\xe2\x82", "\\xe2\\x82");
	assert_escapes_to("\xe2(é", "\\xe2(é");
}

TEST(test_any_two_bytes_become_plain_and_stay_so)
{
	for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
		char text[] = { (char)(bits >> 8), (char)bits };
		char once[TEXT_ESCAPED_SIZE(2)], twice[TEXT_ESCAPED_SIZE(sizeof(once))];
		size_t length = text_escape(text, sizeof(text), once);

		assert_true(text_is_plain(once, length));
		text_escape(once, length, twice);
		assert_string_equal(once, twice);
	}
}

TEST(test_a_number_is_all_digits_and_within_its_limit)
{
	static const char *const malformed[] = { "", "-1", "+1", " 1", "1 ", "0x1", "1.0" };
	uint64_t value = 0;

	assert_int_equal(text_to_number("18446744073709551615", UINT64_MAX, &value), 0);
	assert_true(value == UINT64_MAX);
	assert_int_equal(text_to_number("0255", 255, &value), 0);
	assert_int_equal(text_to_number("256", 255, &value), -ERANGE);
	assert_int_equal(text_to_number("18446744073709551616", UINT64_MAX, &value), -ERANGE);
	for_each_item(text, malformed, ARRAY_SIZE(malformed))
		assert_int_equal(text_to_number(*text, 255, &value), -EINVAL);
	assert_int_equal(value, 255);
}

TEST(test_ends_of_text_are_found)
{
	assert_true(text_starts_with("train.py", "train"));
	assert_false(text_starts_with("tr", "train"));
	assert_true(text_ends_with("train.py", ".py"));
	assert_false(text_ends_with("py", ".py"));
	assert_string_equal(text_basename("/a/b.py"), "b.py");
	assert_string_equal(text_basename("b.py"), "b.py");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_valid_utf8_is_kept),
		cmocka_unit_test(test_what_steers_a_terminal_is_escaped),
		cmocka_unit_test(test_what_reorders_text_is_escaped),
		cmocka_unit_test(test_malformed_utf8_is_escaped),
		cmocka_unit_test(test_any_two_bytes_become_plain_and_stay_so),
		cmocka_unit_test(test_a_number_is_all_digits_and_within_its_limit),
		cmocka_unit_test(test_ends_of_text_are_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
