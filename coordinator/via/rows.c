// SPDX-License-Identifier: MIT
#include "coordinator/via/rows.h"

#include "base/text.h"
#include "base/text_file.h"

#define DELIMITERS ",;\t|"

/* The likeliest first: beside sinfo's NODELIST, NODES is a count. */
const char *const rows_host_headings[] = {
	"hostname",  "host",	  "nodename",  "nodelist",  "nodelist(reason)",
	"node",	     "pod",	  "host name", "host_name", "node name",
	"node_name", "hostnames", "hosts",     "nodes",	    NULL
};

bool rows_is_number(const char *text)
{
	return text[0] && !text[strspn(text, "0123456789")];
}

size_t rows_span(const char *text, const char *separators)
{
	static const char openers[] = "[{(\"", closers[] = "]})\"";
	const char *at = text;

	while (*at && !strchr(separators, *at)) {
		const char *opener = strchr(openers, *at);

		if (opener)
			at = strchrnul(at + 1, closers[opener - openers]);
		at += *at != '\0';
	}
	return at - text;
}

static char *trim(char *text)
{
	size_t length;

	text += strspn(text, " \t");
	for (length = strlen(text); length && strchr(" \t", text[length - 1]);)
		text[--length] = '\0';
	return text;
}

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = '\0';
	return trim(text + 1);
}

void row_split(struct row *row, char delimiter, struct arena *arena)
{
	const char *separators = delimiter == ' ' ? " \t" : (char[]){ delimiter, '\0' };
	char *line = arena_alloc(arena, strlen(row->text) + 1, 1);

	*row = (struct row){ .text = row->text, .line = row->line, .delimiter = delimiter };
	if (!line)
		return;
	line = trim(memcpy(line, row->text, strlen(row->text)));
	for (bool more = true; more;) {
		size_t length = rows_span(line, separators);
		char *cell = line;

		more = line[length];
		line[length] = '\0';
		line += length + more;
		/* Tabs line columns up, so several count as one. */
		line += strspn(line, " \t");
		arena_push(arena, row->cells, row->cell_count, unquote(trim(cell)));
	}
}

static char find_delimiter(const char *line)
{
	return line[rows_span(line, ",;|")] ?: line[rows_span(line, "\t")] ?: ' ';
}

/* False if every cell is empty, or part of a rule under headings. */
static bool has_text(const struct row *row)
{
	for_each_item(cell, row->cells, row->cell_count)
		if ((*cell)[strspn(*cell, "-:=+ ")])
			return true;
	return false;
}

const char *row_align(struct row *row, const struct row *headings, uint32_t column,
		      struct arena *arena)
{
	struct row aligned = *row;

	if (row->delimiter != headings->delimiter)
		row_split(&aligned, headings->delimiter, arena);
	/* Headings may have been typed above rows that a program wrote in its own way. */
	if (aligned.cell_count > 1)
		*row = aligned;

	/* Where blanks part the cells, an empty one cannot be seen, and one with a space is two. */
	bool has_spaces = row->delimiter == ' ';
	bool hides_cells = has_spaces || row->text[0] == '\t' || strstr(row->text, "\t\t");
	uint32_t count = row->cell_count;

	while (count && !row->cells[count - 1][0])
		count--;
	if (count > headings->cell_count && (column || !has_spaces))
		return "there are more values than headings";
	if (count < headings->cell_count && column && hides_cells)
		return "there are fewer values than headings";
	return NULL;
}

bool row_may_be_headings(const struct row *row)
{
	for_each_item(cell, row->cells, row->cell_count)
		if (rows_is_number(*cell) || strchr(*cell, '='))
			return false;
	return true;
}

/* A spreadsheet's error, such as #N/A or #REF!, stays, so that its row is refused and not lost. */
static void cut_comment(char *line)
{
	char *mark = line + rows_span(line, "#");
	size_t word = *mark ? strspn(mark + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0") : 0;

	if (!text_starts_with(mark, "#N/A") &&
	    !(word && (mark[1 + word] == '!' || mark[1 + word] == '?') &&
	      strchr(DELIMITERS, mark[2 + word])))
		*mark = '\0';
}

/* Pasting from a page leaves no-break spaces, and joining files leaves byte order marks. */
static void blank_out_invisible(char *text)
{
	static const char *const blanks[] = { "\xc2\xa0", TEXT_FILE_BYTE_ORDER_MARK };

	for_each_item(blank, &blanks[0], ARRAY_SIZE(blanks))
		for (char *at = text; (at = strstr(at, *blank));)
			memset(at, ' ', strlen(*blank));
}

int rows_read(const char *path, struct arena *arena, struct error *err, struct rows *ret)
{
	_cleanup_(freep) char *bytes = NULL;
	int result = text_file_read(text_equal(path, "-") ? "/dev/stdin" : path, ROWS_BYTES_MAX,
				    err, &bytes);

	if (result)
		return result;

	char *text = arena_alloc(arena, strlen(bytes) + 1, 1);

	if (!text)
		return error_set(err, -ENOMEM, "cannot read %s", path);
	memcpy(text, bytes, strlen(bytes) + 1);
	*ret = (struct rows){ 0 };
	for (uint32_t number = 1; *text && !arena->failed; number++) {
		struct row row = { .line = number };
		char *line = text, *end = text + strcspn(text, "\r\n");

		text = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
		*end = '\0';
		blank_out_invisible(line);
		cut_comment(line);
		row.text = line;
		row_split(&row, find_delimiter(line + strspn(line, " \t")), arena);
		/* Excel's note of its delimiter is no row. */
		if (has_text(&row) && !text_starts_with(line, "sep="))
			arena_push(arena, ret->items, ret->count, row);
	}
	return arena->failed ? error_say(err, -ENOMEM, "%s has too many values to hold", path) : 0;
}

int rows_find_name(const char *word, const char *const *names)
{
	for (int i = 0; names[i]; i++)
		if (!strcasecmp(word, names[i]))
			return i;
	return -1;
}

int row_find_column(const struct row *row, const char *const *names)
{
	for (; *names; names++)
		for (uint32_t i = 0; i < row->cell_count; i++)
			if (!strcasecmp(row->cells[i], *names))
				return i;
	return -1;
}
