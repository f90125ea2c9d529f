/* SPDX-License-Identifier: MIT */
/* A text file that a person, a script or a spreadsheet wrote, as rows of cells. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define ROWS_BYTES_MAX (32 << 20)
#define ROWS_SCRATCH_BYTES_MAX (512U << 20) /* past it, the command fails */
#define ROWS_TITLES_MAX 8		    /* rows in which headings are looked for */
#define ROWS_SHOWN_MAX 80		    /* bytes of a cell in an error */

struct row {
	const char *text; /* the line without its comment; like the cells, not yet safe to print */
	char **cells;	  /* trimmed and unquoted */
	uint32_t cell_count;
	uint32_t line;	/* from 1 */
	char delimiter; /* a space stands for any run of spaces and tabs */
};

struct rows {
	struct row *items; /* without comments and empty lines */
	uint32_t count;
};

/**
 * Read @path, or standard input for "-", in UTF-8 and with any kind of line end.
 *
 * A line is cut at commas, semicolons or bars, whichever comes first; or else at tabs; or else at
 * spaces; never inside brackets of any shape, or quotes. `#` starts a comment.
 */
int rows_read(const char *path, struct arena *arena, struct error *err, struct rows *ret);

/** Cut @row again, at @delimiter. If that fails, @arena says so. */
void row_split(struct row *row, char delimiter, struct arena *arena);

/**
 * Cut @row as @headings is cut, so that its cell in @column is the one under that heading.
 *
 * Return: NULL, or why it cannot be told which cell that is. The row may end before @column.
 */
const char *row_align(struct row *row, const struct row *headings, uint32_t column,
		      struct arena *arena);

/** True if @row could name columns: none of its cells is a number or a setting. */
bool row_may_be_headings(const struct row *row);

/** The place of @word, in any case, among the NULL-terminated @names, or -1. */
int rows_find_name(const char *word, const char *const *names);

/** True if @text is digits alone. */
bool rows_is_number(const char *text);

/** The first cell of @row that is one of the NULL-terminated @names in any case, or -1. */
int row_find_column(const struct row *row, const char *const *names);

/** The headings of a column of hosts. */
extern const char *const rows_host_headings[];

/** The length of the start of @text that has none of @separators outside brackets and quotes. */
size_t rows_span(const char *text, const char *separators);
