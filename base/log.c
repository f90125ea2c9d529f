// SPDX-License-Identifier: MIT
#include "base/log.h"

#include <stdarg.h>
#include <time.h>

#include "base/text.h"

#define LOG_LINE_MAX 1200

void log_line(const char *format, ...)
{
	char line[LOG_LINE_MAX], escaped[TEXT_ESCAPED_SIZE(LOG_LINE_MAX)], stamp[32];
	time_t now = time(NULL);
	struct tm parts;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	text_escape(line, strlen(line), escaped);
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &parts));
	fprintf(stderr, "%s %s\n", stamp, escaped);
}
