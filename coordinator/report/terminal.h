/* SPDX-License-Identifier: MIT */
/* Laying text out for a terminal: columns, wrapping and colour. */
#pragma once

#include "coordinator/report/format.h"

enum ink {
	INK_PLAIN,
	INK_BOLD,
	INK_DIM,
	INK_RED,
	INK_YELLOW,
	INK_GREEN,
	INK_CYAN,
};

/** The columns that @text takes, counting one for each character. */
unsigned int terminal_width(const char *text);

/** Write @text, and then spaces up to @columns. */
void terminal_put(const struct report *report, enum ink ink, const char *text,
		  unsigned int columns);

/** Write @text from column @indent, where the cursor is, broken at spaces; and end the line. */
void terminal_paragraph(const struct report *report, unsigned int indent, const char *text);

/** As terminal_paragraph(), in @ink, from column @column; further lines start at @indent. */
void terminal_wrap(const struct report *report, enum ink ink, unsigned int column,
		   unsigned int indent, const char *text);

/** Write @text at column @wanted or, if it does not fit, on the next line; and end the line. */
void terminal_aside(const struct report *report, enum ink ink, unsigned int column,
		    unsigned int wanted, const char *text);

/** As terminal_paragraph(), with a bar at the start of every line. */
void terminal_quote(const struct report *report, const char *text);

/** @text, with its middle left out if it takes more than @columns. */
const char *terminal_shorten(struct arena *arena, const char *text, unsigned int columns);

/** @text, without its end if it takes more than @columns. */
const char *terminal_cut(struct arena *arena, const char *text, unsigned int columns);

/** As terminal_quote(), for a message or a log line of the job. */
void terminal_job_text(const struct report *report, const char *text);
