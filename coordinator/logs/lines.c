// SPDX-License-Identifier: MIT
#include "coordinator/logs/lines.h"

#include <stdbool.h>

#include "base/array.h"
#include "base/text_file.h"

#define READ_BYTES (128 << 10) /* so that it stays in the CPU's cache */
#define PADDING 16
#define ESCAPE '\033'
#define ODD_BYTES "\n\r\033\xc2"

/* Make the line at @text plain, in place. Return: where it ended. */
static char *make_plain(char *text, const char *limit, size_t *ret_length)
{
	char *at = text + strcspn(text, ODD_BYTES), *out = at;

	while (at < limit && *at != '\n' && *at != '\r') {
		if (at[0] == ESCAPE && at[1] == '[') {
			at += 2 + strspn(at + 2, "0123456789;?");
			at += *at != '\n' && *at != '\r';
		} else if (at[0] == '\xc2' && at[1] == '\xa0') {
			*out++ = ' ';
			at += 2;
		} else if (*at++) {
			*out++ = at[-1];
		}

		size_t plain = strcspn(at, ODD_BYTES);

		memmove(out, at, plain);
		out += plain;
		at += plain;
	}
	*ret_length = out - text;
	return at;
}

/* The bytes before @limit end with the end of a line. */
static void visit_all(char *text, const char *limit, lines_visit_function visit, void *context)
{
	while (text < limit) {
		size_t length;
		char *end = make_plain(text, limit, &length);

		text[length] = '\0';
		if (length)
			visit(context, text, length);
		text = end + 1;
	}
}

static char *after_last_line(char *bytes, size_t from, size_t size)
{
	char *end = memrchr(bytes + from, '\n', size - from)
			    ?: memrchr(bytes + from, '\r', size - from);

	return end ? end + 1 : bytes;
}

int lines_visit(lines_read_function read, void *source, lines_visit_function visit, void *context)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t capacity = 0, kept = 0, mark = strlen(TEXT_FILE_BYTE_ORDER_MARK);

	for (bool is_first = true;; is_first = false) {
		if (kept > LOG_LINE_BYTES_MAX)
			return -EFBIG;
		if (array_reserve(bytes, capacity, kept + READ_BYTES + PADDING))
			return -ENOMEM;

		ssize_t got = read(source, bytes + kept, READ_BYTES);
		size_t size = kept + (got > 0 ? (size_t)got : 1);

		if (got <= 0)
			bytes[kept] = '\n';
		memset(bytes + size, 0, PADDING - 1);
		if (is_first && memcmp(bytes, TEXT_FILE_BYTE_ORDER_MARK, mark) == 0)
			memset(bytes, 0, mark);

		char *rest = after_last_line(bytes, kept, size);

		visit_all(bytes, rest, visit, context);
		if (got <= 0)
			return (int)got;
		kept = bytes + size - rest;
		/* A hole in a file can be of any size. */
		while (kept && !rest[kept - 1])
			kept--;
		memmove(bytes, rest, kept);
	}
}
