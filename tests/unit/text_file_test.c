// SPDX-License-Identifier: MIT
#include "base/text_file.h"

#include <sys/mman.h>

#include "base/file.h"
#include "tests/unit/unit.h"

/* Return: the text that the file gives, or else the error's message. */
static const char *reading_of(const char *bytes, size_t size)
{
	static struct error err;
	_cleanup_(closep) int fd = memfd_create("text", MFD_CLOEXEC);
	_cleanup_(freep) char *text = NULL;
	char path[32];

	require(fd >= 0 && !file_write_all(fd, bytes, size));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (!text_file_read(path, 100, &err, &text))
		snprintf(err.message, sizeof(err.message), "%s", text);
	return err.message;
}

#define READING_OF(literal) reading_of(literal, sizeof(literal) - 1)

TEST(test_marks_and_no_break_spaces_become_spaces)
{
	assert_string_equal(READING_OF("\xef\xbb\xbfx\xc2\xa0y\n\xef\xbb\xbfz"), "   x  y\n   z");
	assert_string_equal(READING_OF(""), "");
}

TEST(test_utf16_is_read_in_either_order)
{
	assert_string_equal(READING_OF("\xff\xfex\0\xe9\0"), "   x\xc3\xa9");
	assert_string_equal(READING_OF("\xfe\xff\0x\0\xe9"), "   x\xc3\xa9");
	assert_string_equal(READING_OF("\xff\xfe#\0\x3d\xd8\x25\xddx\0"), "   #??x");
}

TEST(test_what_is_not_text_is_refused)
{
	assert_contains(READING_OF("x\0y"), "is not text");
	assert_contains(READING_OF("\xff\xfex\0y"), "is not text");
	assert_contains(READING_OF("\xff\xfex\0\0\0y\0"), "is not text");
	assert_contains(READING_OF("\xff\xd8\xff\xe0"), "is not text");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_marks_and_no_break_spaces_become_spaces),
		cmocka_unit_test(test_utf16_is_read_in_either_order),
		cmocka_unit_test(test_what_is_not_text_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
