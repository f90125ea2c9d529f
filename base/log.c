// SPDX-License-Identifier: MIT
#include "base/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <time.h>

#include "base/relay.h"
#include "base/text.h"

#define LOG_LINE_MAX 1200

static _Atomic uint64_t dropped_count;

static _printf_(1, 2) bool put(const char *format, ...)
{
	char line[PIPE_BUF];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	line[sizeof(line) - 2] = '\n';
	line[sizeof(line) - 1] = '\0';
	return relay_write(STDERR_FILENO, line, strlen(line), 0);
}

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
	if (dropped_count && put("%s %" PRIu64 " lines were dropped while the log took none\n",
				 stamp, dropped_count))
		dropped_count = 0;
	dropped_count += !put("%s %s\n", stamp, escaped);
}
