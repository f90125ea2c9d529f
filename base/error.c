// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

void error_format(struct error *err, int code, const char *reason, const char *format, ...)
{
	char what[ERROR_TEXT_MAX]; /* the arguments may point into @err */
	va_list args;

	if (!err)
		return;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);

	err->code = code;
	err->remedy[0] = '\0';
	if (!reason)
		reason = strerror(-code);
	if (*reason)
		snprintf(err->message, sizeof(err->message), "%.400s: %.100s", what, reason);
	else
		memcpy(err->message, what, strlen(what) + 1);
}

void error_remedy(struct error *err, const char *format, ...)
{
	va_list args;

	if (!err)
		return;
	va_start(args, format);
	vsnprintf(err->remedy, sizeof(err->remedy), format, args);
	va_end(args);
}

static void print_line(const char *prefix, const char *text)
{
	char safe[TEXT_ESCAPED_SIZE(ERROR_TEXT_MAX)];

	text_escape(text, strlen(text), safe);
	fprintf(stderr, "%s%s\n", prefix, safe);
}

int error_print(const struct error *err)
{
	print_line("hangdx: ", err->message);
	if (err->remedy[0])
		print_line("        ", err->remedy);
	return EXIT_CODE_FAILED;
}
