// SPDX-License-Identifier: MIT
#include "base/text.h"

#include <errno.h>
#include <stdio.h>

static bool is_harmless(uint32_t point)
{
	bool control = point < 0x20 || (point >= 0x7f && point <= 0x9f);
	bool reorders = point == 0x061c || point == 0x200e || point == 0x200f ||
			(point >= 0x2028 && point <= 0x202e) ||
			(point >= 0x2066 && point <= 0x2069);
	bool surrogate = point >= 0xd800 && point <= 0xdfff;

	return !control && !reorders && !surrogate && point <= 0x10ffff;
}

/* The length of the character at @text, or 0 if it has to be escaped. */
static size_t plain_length(const unsigned char *text, size_t left)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length;
	uint32_t point;

	if (text[0] < 0x80)
		return is_harmless(text[0]);
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;
	length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	if (length > left)
		return 0;
	point = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3f);
	}
	return point >= smallest[length] && is_harmless(point) ? length : 0;
}

bool text_is_plain(const char *text, size_t length)
{
	size_t at = 0;

	/* Nearly all text is printable ASCII, and every string of a capture comes through here. */
	while (at < length && text[at] >= ' ' && text[at] <= '~')
		at++;
	for (size_t step; at < length; at += step) {
		step = plain_length((const unsigned char *)text + at, length - at);
		if (!step)
			return false;
	}
	return true;
}

size_t text_escape(const char *text, size_t length, char *ret)
{
	size_t used = 0;

	for (size_t at = 0; at < length;) {
		size_t step = plain_length((const unsigned char *)text + at, length - at);

		if (step) {
			memcpy(ret + used, text + at, step);
			used += step;
			at += step;
		} else {
			used += sprintf(ret + used, "\\x%02x", (unsigned char)text[at++]);
		}
	}
	ret[used] = '\0';
	return used;
}

int text_to_number(const char *text, uint64_t max, uint64_t *ret)
{
	uint64_t value = 0;

	if (!*text)
		return -EINVAL;
	for (; *text; text++) {
		if (*text < '0' || *text > '9')
			return -EINVAL;
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *text - '0', &value) || value > max)
			return -ERANGE;
	}
	*ret = value;
	return 0;
}
