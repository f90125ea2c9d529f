// SPDX-License-Identifier: MIT
#include "coordinator/report/terminal.h"

#include <string.h>
#include <sys/param.h>

#include "protocol/watchdog_line.h"

#define QUOTE_MARGIN "  | "

static bool starts_character(char byte)
{
	return ((unsigned char)byte & 0xc0) != 0x80;
}

static unsigned int count_characters(const char *text, size_t length)
{
	unsigned int count = 0;

	for (size_t i = 0; i < length; i++)
		count += starts_character(text[i]);
	return count;
}

unsigned int terminal_width(const char *text)
{
	return count_characters(text, strlen(text));
}

void terminal_put(const struct report *report, enum ink ink, const char *text, unsigned int columns)
{
	static const char *const codes[] = {
		[INK_BOLD] = "1",      [INK_DIM] = "2",	     [INK_RED] = "1;31",
		[INK_YELLOW] = "1;33", [INK_GREEN] = "1;32", [INK_CYAN] = "36",
	};
	unsigned int width = terminal_width(text);

	if (report->has_colour && ink != INK_PLAIN && *text)
		fprintf(report->out, "\033[%sm%s\033[0m", codes[ink], text);
	else
		fputs(text, report->out);
	if (columns > width)
		fprintf(report->out, "%*s", (int)(columns - width), "");
}

static const char *skip_characters(const char *text, unsigned int count)
{
	while (*text && (count || !starts_character(*text)))
		count -= starts_character(*text++);
	return text;
}

/* A word longer than a line is broken only behind a @margin: a whole path is easier to copy. */
static size_t fitting_length(const char *text, unsigned int room, bool is_fresh, const char *margin)
{
	size_t length = skip_characters(text, room) - text;

	if (!text[length])
		return length;
	for (size_t end = length; end > 0; end--)
		if (text[end] == ' ')
			return end;
	return !is_fresh ? 0 : *margin ? length : 1 + strcspn(text + 1, " ");
}

static void wrap(const struct report *report, enum ink ink, unsigned int column,
		 unsigned int indent, const char *margin, const char *text)
{
	for (;; column = indent) {
		size_t length = fitting_length(text, report->width - MIN(column, report->width),
					       column <= indent, margin);

		terminal_put(report, ink, arena_printf(report->arena, "%.*s", (int)length, text),
			     0);
		text += length + strspn(text + length, " ");
		fputc('\n', report->out);
		if (!*text)
			return;
		fprintf(report->out, "%*s", (int)indent, margin);
	}
}

void terminal_paragraph(const struct report *report, unsigned int indent, const char *text)
{
	wrap(report, INK_PLAIN, indent, indent, "", text);
}

void terminal_wrap(const struct report *report, enum ink ink, unsigned int column,
		   unsigned int indent, const char *text)
{
	wrap(report, ink, column, indent, "", text);
}

void terminal_aside(const struct report *report, enum ink ink, unsigned int column,
		    unsigned int wanted, const char *text)
{
	unsigned int last = report->width - MIN(terminal_width(text), report->width);

	if (*text && column + 2 > last) {
		fputc('\n', report->out);
		terminal_put(report, INK_PLAIN, "", MIN(wanted, last));
	} else if (*text) {
		terminal_put(report, INK_PLAIN, "", MAX(MIN(wanted, last), column + 2) - column);
	}
	terminal_put(report, ink, text, 0);
	fputc('\n', report->out);
}

void terminal_quote(const struct report *report, const char *text)
{
	fputs(*text ? QUOTE_MARGIN : "  |", report->out);
	wrap(report, INK_PLAIN, strlen(QUOTE_MARGIN), strlen(QUOTE_MARGIN), QUOTE_MARGIN, text);
}

const char *terminal_shorten(struct arena *arena, const char *text, unsigned int columns)
{
	unsigned int width = terminal_width(text), dots = strlen("...");

	if (width <= columns || columns <= dots)
		return text;

	unsigned int head = (columns - dots) / 2, tail = columns - dots - head;

	return arena_printf(arena, "%.*s...%s", (int)(skip_characters(text, head) - text), text,
			    skip_characters(text, width - tail));
}

void terminal_job_text(const struct report *report, const char *text)
{
	fputs(JOB_TEXT_MARGIN, report->out);
	wrap(report, INK_PLAIN, strlen(JOB_TEXT_MARGIN), strlen(JOB_TEXT_MARGIN), JOB_TEXT_MARGIN,
	     text);
}

const char *terminal_cut(struct arena *arena, const char *text, unsigned int columns)
{
	unsigned int dots = strlen("...");

	if (terminal_width(text) <= columns || columns <= dots)
		return text;
	return arena_printf(arena, "%.*s...", (int)(skip_characters(text, columns - dots) - text),
			    text);
}
