// SPDX-License-Identifier: MIT
#include "base/text_file.h"

#include <fcntl.h>
#include <iconv.h>

#include "base/file.h"
#include "base/text.h"

#define MIB (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/*
 * glibc has UCS-2 built in, while UTF-16 needs a module, which the static binary must not load. So
 * a character beyond 16 bits, such as an emoji, becomes question marks.
 */
static int convert_utf16(char **text, size_t *size)
{
	size_t left = *size, room = 2 * left;
	_cleanup_(freep) char *converted = calloc(1, room + 1);
	char *from = *text, *to = converted;

	if (!text_starts_with(from, "\xff\xfe") && !text_starts_with(from, "\xfe\xff"))
		return -EILSEQ;

	iconv_t converter = converted ? iconv_open("UTF-8", *from == '\xff' ? "UCS-2LE" : "UCS-2BE")
				      : (iconv_t)-1;

	if (converter == (iconv_t)-1)
		return -ENOMEM;
	while (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ) {
		*to++ = '?';
		room--;
		from += 2;
		left -= 2;
	}
	iconv_close(converter);
	free(*text);
	*size = to - converted;
	*text = take_ptr(converted);
	return left ? -EILSEQ : 0;
}

static void blank_out(char *text, size_t size, const char *part)
{
	for (char *at = text; (at = memmem(at, text + size - at, part, strlen(part)));)
		memset(at, ' ', strlen(part));
}

int text_file_read(const char *path, size_t limit, struct error *err, char **ret)
{
	_cleanup_(freep) char *text = NULL;
	size_t size = 0;
	int result = file_read(AT_FDCWD, path, limit, &text, &size);

	if (!result && text_file_is_utf16(*text))
		result = convert_utf16(&text, &size);
	if (result == -EILSEQ || (!result && strlen(text) != size))
		return error_say(err, -EILSEQ, "%s is not text in UTF-8 or UTF-16", path);
	if (result == -EFBIG)
		return error_say(err, result, "%s is larger than %zu %s", path,
				 limit >> (limit < MIB ? 10 : 20), limit < MIB ? "KiB" : "MiB");
	if (result)
		return error_set(err, result, "cannot read %s", path);
	blank_out(text, size, BYTE_ORDER_MARK);
	blank_out(text, size, NO_BREAK_SPACE);
	*ret = take_ptr(text);
	return 0;
}
