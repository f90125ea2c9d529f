// SPDX-License-Identifier: MIT
#include "coordinator/via/rank_file.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/text.h"
#include "coordinator/via/hostlist.h"
#include "coordinator/via/rows.h"
#include "protocol/recorder.h"

#define PID_MAX (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define BLANKS " \t"
#define QUOTES "\"'"
#define VALUE_ENDS QUOTES BLANKS ",;|/=)]}"
#define FORM "write a line RANK HOST PID for each rank, or name the columns in a first line"

enum field {
	FIELD_RANK,
	FIELD_HOST,
	FIELD_PID,
	FIELD_COUNT
};

static const char *const *const headings[FIELD_COUNT] = {
	[FIELD_RANK] =
		(const char *const[]){ "global_rank", "global rank", "world_rank", "rank", NULL },
	[FIELD_HOST] = rows_host_headings,
	[FIELD_PID] = (const char *const[]){ "pid", "process id", "process_id", NULL },
};

struct line {
	struct rank_map_entry entry;
	uint32_t number;
};

struct loading {
	struct arena *scratch;
	const char *path;
	struct error *err;
	int columns[FIELD_COUNT];   /* from the headings, or -1 */
	const struct row *headings; /* or NULL */
	struct line *lines;
	uint32_t line_count;
};

#define refuse(loading, number, format, ...)                                                \
	({                                                                                  \
		error_say((loading)->err, -EINVAL, "%s, line %u: " format, (loading)->path, \
			  number, ##__VA_ARGS__);                                           \
		error_remedy((loading)->err, FORM);                                         \
		-EINVAL;                                                                    \
	})

/* Return: the index of the first row of data. */
static uint32_t read_headings(struct loading *loading, const struct rows *rows)
{
	for (uint32_t i = 0; i < rows->count && i < ROWS_TITLES_MAX; i++) {
		for (int field = 0; field < FIELD_COUNT; field++)
			loading->columns[field] = row_find_column(&rows->items[i], headings[field]);
		if (loading->columns[FIELD_RANK] >= 0 && loading->columns[FIELD_PID] >= 0 &&
		    row_may_be_headings(&rows->items[i])) {
			loading->headings = &rows->items[i];
			return i + 1;
		}
	}
	return 0;
}

/* The values that a line gives with keys. The key that comes first among the headings wins. */
struct named_values {
	char *values[FIELD_COUNT];
	int keys[FIELD_COUNT];
	const char *repeated; /* a key that has two values */
};

static char *copy_part(struct arena *arena, const char *text, size_t length)
{
	char *copy = arena_alloc(arena, length + 1, 1);

	return copy ? memcpy(copy, text, length) : NULL;
}

static void note_value(struct named_values *named, const char *key, char *value)
{
	for (int field = 0; key && value && field < FIELD_COUNT; field++) {
		int place = rows_find_name(key, headings[field]);

		if (place < 0 || (named->values[field] && place > named->keys[field]))
			continue;
		if (named->values[field] && place == named->keys[field] &&
		    !text_equal(value, named->values[field]))
			named->repeated = key;
		named->values[field] = value;
		named->keys[field] = place;
	}
}

static size_t key_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
		length++;
	return length;
}

/* "rank=3", "rank: 3/8" or JSON's "rank": 3, anywhere among the other words of a log's line. */
static void find_named(const char *text, struct arena *arena, struct named_values *named)
{
	bool is_qualified = false; /* "local rank" and "node rank" are not the rank */

	for (const char *at = text; *at && !arena->failed;) {
		size_t length = key_length(at);
		const char *key = at, *value = at + length;

		at += length ?: 1;
		if (!length)
			continue;
		value += strspn(value, QUOTES BLANKS);

		bool has_value = *value == '=' || *value == ':';

		if (has_value && !is_qualified) {
			value += 1 + strspn(value + 1, QUOTES BLANKS);

			size_t size = 0;

			while (size <= HOSTLIST_NAME_MAX && !strchr(VALUE_ENDS, value[size]))
				size++;
			while (size && strchr(".:", value[size - 1]))
				size--;
			note_value(named, copy_part(arena, key, length),
				   copy_part(arena, value, size));
		}
		is_qualified =
			!has_value && (!strncasecmp(key, "local rank", strlen("local rank")) ||
				       !strncasecmp(key, "node rank", strlen("node rank")));
	}
}

/* RANK PID, RANK HOST PID or RANK HOST:PID. `srun --label` puts "RANK:" before a task's line. */
static int pick_in_order(const struct loading *loading, struct row *row, char *ret[FIELD_COUNT])
{
	if (row->delimiter == '\t')
		row_split(row, ' ', loading->scratch);

	char **cells = row->cells;
	uint32_t count = row->cell_count;

	while (count && !cells[count - 1][0])
		count--;
	if (count && text_ends_with(cells[0], ":")) {
		*strrchr(cells[0], ':') = '\0';
		if (count > 2 && text_equal(cells[0], cells[1]))
			cells++, count--;
	}
	if (count != 2 && count != 3)
		return refuse(loading, row->line, "expected 2 or 3 values, and found %u", count);

	char *colon = count == 2 ? strrchr(cells[1], ':') : NULL;

	ret[FIELD_RANK] = cells[0];
	ret[FIELD_HOST] = count == 3 || colon ? cells[1] : NULL;
	ret[FIELD_PID] = colon ? colon + 1 : cells[count - 1];
	if (colon)
		*colon = '\0';
	return 0;
}

static int pick_by_heading(const struct loading *loading, struct row *row, char *ret[FIELD_COUNT])
{
	const int *columns = loading->columns;
	const char *trouble =
		row_align(row, loading->headings, MAX(columns[FIELD_RANK], columns[FIELD_PID]),
			  loading->scratch);

	if (trouble)
		return refuse(loading, row->line, "%s", trouble);
	for (int field = 0; field < FIELD_COUNT; field++)
		if (columns[field] >= 0)
			ret[field] = (uint32_t)columns[field] < row->cell_count
					     ? row->cells[columns[field]]
					     : (char *)"";
	return 0;
}

static int pick_fields(const struct loading *loading, struct row *row, char *ret[FIELD_COUNT])
{
	struct named_values named = { 0 };

	if (loading->headings)
		return pick_by_heading(loading, row, ret);
	find_named(row->text, loading->scratch, &named);
	/* A host may be called "node", as in "0 node:4242". */
	if (!named.values[FIELD_RANK] && !named.values[FIELD_PID])
		return pick_in_order(loading, row, ret);
	if (named.repeated)
		return refuse(loading, row->line, "'%s' has two values", named.repeated);
	memcpy(ret, named.values, sizeof(named.values));
	return 0;
}

static int read_number(const struct loading *loading, const struct row *row, const char *what,
		       char *text, uint32_t least, uint32_t most, uint32_t *ret)
{
	uint64_t number;

	if (!text || !text[0])
		return refuse(loading, row->line, "there is no %s", what);
	/* pandas writes whole numbers this way once a column has had a gap. */
	if (text_ends_with(text, ".0"))
		text[strlen(text) - 2] = '\0';
	if (text_to_number(text, most, &number) || number < least)
		return refuse(loading, row->line, "'%.*s' is not a %s", ROWS_SHOWN_MAX, text, what);
	*ret = number;
	return 0;
}

static int read_row(struct loading *loading, struct row *row)
{
	struct line line = { .number = row->line };
	char *fields[FIELD_COUNT] = { 0 };
	int result = pick_fields(loading, row, fields);

	result = result
			 ?: read_number(loading, row, "rank", fields[FIELD_RANK], 0, RANKS_MAX - 1,
					&line.entry.rank);
	result = result
			 ?: read_number(loading, row, "PID", fields[FIELD_PID], 1, PID_MAX,
					&line.entry.pid);
	if (result)
		return result;
	if (fields[FIELD_HOST] && !fields[FIELD_HOST][0])
		return refuse(loading, row->line, "there is no host");
	line.entry.host = fields[FIELD_HOST] ?: "";
	if (line.entry.host[0] &&
	    (!hostlist_is_name(line.entry.host) || rows_is_number(line.entry.host)))
		return refuse(loading, row->line, "'%.*s' is not a host name", ROWS_SHOWN_MAX,
			      line.entry.host);
	if (loading->line_count && !line.entry.host[0] != !loading->lines[0].entry.host[0])
		return refuse(loading, row->line, "only one of this line and line %u has a host",
			      loading->lines[0].number);
	if (!arena_push(loading->scratch, loading->lines, loading->line_count, line))
		return error_set(loading->err, -ENOMEM, "cannot read %s", loading->path);
	return 0;
}

static int process_order(const struct line *a, const struct line *b)
{
	return array_order(a->entry.pid, b->entry.pid) ?: strcasecmp(a->entry.host, b->entry.host);
}

static int compare_processes(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return process_order(a, b) ?: array_order(a->number, b->number);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return array_order(a->entry.rank, b->entry.rank) ?: array_order(a->number, b->number);
}

/* A line may be repeated, but not contradicted. Leaves the lines in order of rank. */
static int check_lines(struct loading *loading)
{
	struct line *lines = loading->lines;

	array_sort(lines, loading->line_count, compare_processes);
	for (uint32_t i = 1; i < loading->line_count; i++)
		if (!process_order(&lines[i - 1], &lines[i]) &&
		    lines[i - 1].entry.rank != lines[i].entry.rank)
			return refuse(loading, lines[i].number,
				      "process %u is already rank %u, on line %u",
				      lines[i].entry.pid, lines[i - 1].entry.rank,
				      lines[i - 1].number);
	array_sort(lines, loading->line_count, compare_ranks);
	for (uint32_t i = 1; i < loading->line_count; i++)
		if (process_order(&lines[i - 1], &lines[i]) &&
		    lines[i - 1].entry.rank == lines[i].entry.rank)
			return refuse(loading, lines[i].number,
				      "rank %u is already process %u, on line %u",
				      lines[i].entry.rank, lines[i - 1].entry.pid,
				      lines[i - 1].number);
	return 0;
}

/* Such a map says as much as one without hosts. Beside other hosts, the name is one that --via
 * uses. */
static bool is_all_localhost(const struct loading *loading)
{
	static const char *const names[] = { "localhost", "127.0.0.1", "::1", NULL };

	for_each_item(line, loading->lines, loading->line_count)
		if (rows_find_name(line->entry.host, names) < 0)
			return false;
	return true;
}

static int make_map(const struct loading *loading, struct arena *arena, struct rank_map *ret)
{
	bool is_local = is_all_localhost(loading);

	*ret = (struct rank_map){ 0 };
	for_each_item(line, loading->lines, loading->line_count) {
		struct rank_map_entry entry = line->entry;

		if (line->entry.rank < ret->world_size)
			continue;
		if (ret->entry_count == RANK_MAP_ENTRIES_MAX)
			return error_say(loading->err, -E2BIG, "%s has more than %d ranks",
					 loading->path, RANK_MAP_ENTRIES_MAX);
		entry.host = arena_printf(arena, "%s", is_local ? "" : entry.host);
		arena_push(arena, ret->entries, ret->entry_count, entry);
		ret->world_size = entry.rank + 1;
	}
	return arena->failed ? error_set(loading->err, -ENOMEM, "cannot read %s", loading->path)
			     : 0;
}

int rank_file_load(const char *path, struct arena *arena, struct error *err, struct rank_map *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(ROWS_SCRATCH_BYTES_MAX);
	struct loading loading = { .scratch = &scratch, .path = path, .err = err };
	struct rows rows;
	int result = rows_read(path, &scratch, err, &rows);

	if (result)
		return result;
	for (uint32_t i = read_headings(&loading, &rows); i < rows.count && !result; i++)
		result = read_row(&loading, &rows.items[i]);
	if (scratch.failed)
		return error_say(err, -ENOMEM, "%s has too many values to hold", path);
	if (!result && !loading.line_count) {
		error_say(err, -EINVAL, "%s names no rank", path);
		error_remedy(err, FORM);
		return -EINVAL;
	}
	return result ?: check_lines(&loading) ?: make_map(&loading, arena, ret);
}
