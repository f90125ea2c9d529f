// SPDX-License-Identifier: MIT
#include "coordinator/logs/watchdog_lines.h"

#include <sys/param.h>

#include "base/text.h"

#define WRAPPED_WIDTH_MIN 40
#define WRAPPED_WIDTH_MAX 250

/* Without a tag, "Rank N" counts within a group, and is the global rank only in the default one. */
static struct log_writer *find_writer(struct log_reading *reading, const struct watchdog_line *line)
{
	if (reading->line.tag < 0 && line->rank >= 0 && line->rank < RANKS_MAX)
		reading->line.tag = line->rank;
	if (reading->line.tag >= 0 || line->group_rank < 0)
		return reading_writer(reading, &reading->line, true);
	return reading_writer_of(reading, WRITER_GROUP_RANK, line->group_rank);
}

void watchdog_lines_end(struct log_reading *reading)
{
	struct log_event event = { .kind = EVENT_WATCHDOG };
	struct watchdog_line *line = &event.watchdog.line;
	struct log_line_parts current = reading->line;
	struct log_moment now = reading->moment;
	bool is_known = reading->record.length && watchdog_line_parse(reading->record.text, line);

	reading->record.length = 0;
	if (!is_known)
		return;
	reading->line = reading->record.parts;
	reading->moment = reading->record.moment;
	event.moment.time_ns = reading->moment.time_ns;
	if (line->kind == WATCHDOG_CUDA_ERROR)
		event.watchdog.text = reading_keep_masked(
			reading, text_after(reading->record.text, "exception: "));
	event.watchdog.signaller =
		line->kind == WATCHDOG_NOTICE
			? prefix_number_after(text_after(reading->record.text, "timeout from"),
					      " rank")
			: NO_NUMBER;
	reading_writer_of(reading, WRITER_RANK, event.watchdog.signaller);
	reading_add(reading, find_writer(reading, line), event);
	reading->time_ns = event.moment.time_ns ?: reading->time_ns;
	reading->line = current;
	reading->moment = now;
}

static void append(struct log_reading *reading, const char *text, size_t length)
{
	size_t room = sizeof(reading->record.text) - 1 - reading->record.length;

	memcpy(reading->record.text + reading->record.length, text, MIN(length, room));
	reading->record.length += MIN(length, room);
	reading->record.text[reading->record.length] = '\0';
}

static size_t measure_width(const struct log_line_parts *line)
{
	return line->text - line->whole + line->length;
}

static bool is_whole(const char *text)
{
	struct watchdog_line line;

	if (!watchdog_line_parse(text, &line))
		return false;
	if (line.kind == WATCHDOG_TIMEOUT)
		return line.waited_ms >= 0 || line.sequence < 0;
	return line.has_counts || watchdog_line_death(&line);
}

void watchdog_lines_begin(struct log_reading *reading)
{
	struct log_line_parts *kept = &reading->record.parts;
	const struct log_line_parts *line = &reading->line;

	/* A line that follows a progress bar on the same line has its end at the end. */
	size_t skipped = line->length - MIN(line->length, RECORD_BYTES_MAX - 1);
	const char *start = strstr(line->text, "ProcessGroupNCCL.cpp");

	watchdog_lines_end(reading);
	if (start)
		skipped = MIN(skipped, (size_t)(start - line->text));
	/* Its origin must be made now, while the prefix can be read. */
	if (line->host)
		reading_writer(reading, line, true);
	append(reading, line->text + skipped, line->length - skipped);
	*kept = (struct log_line_parts){ .whole = reading->record.text,
					 .text = reading->record.text,
					 .origin = line->origin,
					 .hint = line->hint,
					 .tag = line->tag,
					 .is_local = line->is_local };
	reading->record.moment = reading->moment;
	reading->record.moment.time_ns =
		prefix_read_time(line, reading->events->files[reading->moment.file].modified_ns);
	reading->record.first_width = reading->record.last_width = measure_width(line);
	if (measure_width(line) < WRAPPED_WIDTH_MIN || measure_width(line) > WRAPPED_WIDTH_MAX)
		watchdog_lines_end(reading);
}

bool watchdog_lines_continue(struct log_reading *reading)
{
	const struct log_line_parts *line = &reading->line;
	bool has_joined = reading->record.length > reading->record.first_width;
	/* A terminal breaks a line at its full width, even within the last number. */
	bool is_full = has_joined && reading->record.last_width == reading->record.first_width;
	bool is_own_line = line->tag >= 0 || line->origin || line->stamp ||
			   (*line->text == '[' && line->text[1] && strchr("EWI", line->text[1]));

	if (is_own_line || reading->record.length == sizeof(reading->record.text) - 1 ||
	    (!is_full && is_whole(reading->record.text))) {
		watchdog_lines_end(reading);
		return false;
	}
	append(reading, line->text, line->length);
	reading->record.last_width = line->length;
	return true;
}
