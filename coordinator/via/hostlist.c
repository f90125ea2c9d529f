// SPDX-License-Identifier: MIT
#include "coordinator/via/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/array.h"
#include "base/text.h"
#include "coordinator/via/rows.h"

#define SEPARATORS ",; \t\r\n"
#define DIGITS "0123456789"
#define NUMBERING DIGITS "[]{},:.-" /* with what joins numbers in ranges and addresses */
#define RANGES_MAX 8		    /* pairs of brackets in one name; more are refused */
#define RANGE_DIGITS_MAX 9
/* With repeats: PBS lists a host once for each core. A longer list is refused. */
#define NAMES_READ_MAX (1 << 20)

/* Names as they are read, before repeats are dropped. */
struct hostlist_reader {
	struct arena *scratch;
	struct hostlist names;
	struct error *err;
	const char *path;
	const char *where; /* "hosts.txt, line 3: ", or "" */
	const char *word;
};

static bool is_address(const char *text, int family)
{
	struct in6_addr address;

	return inet_pton(family, text, &address) == 1;
}

static bool is_any_address(const char *text)
{
	return is_address(text, AF_INET) || is_address(text, AF_INET6);
}

bool hostlist_is_name(const char *name)
{
	if (is_address(name, AF_INET6))
		return true;
	for (const char *at = name; *at; at++)
		if (!isascii(*at) || !(isalnum(*at) || (at > name && strchr(".-_", *at))))
			return false;
	return name[0] && strlen(name) <= HOSTLIST_NAME_MAX;
}

static int refuse(const struct hostlist_reader *reading, const char *why)
{
	error_say(reading->err, -EINVAL, "%s'%.*s' %s", reading->where, ROWS_SHOWN_MAX,
		  reading->word, why);
	error_remedy(reading->err, "write hosts as in gpu[001-064,070],login1");
	return -EINVAL;
}

static int refuse_in_file(struct hostlist_reader *reading, const char *word, const char *why)
{
	reading->word = word;
	refuse(reading, why);
	error_remedy(
		reading->err,
		"give each host a line of its own, or start with headings, of which one is `host`");
	return -EINVAL;
}

static int add_name(struct hostlist_reader *reading, const char *text)
{
	char name[HOSTLIST_NAME_MAX + 1], *colon, *at;
	snprintf(name, sizeof(name), "%s", text);
	/* MPI's lists put the number of slots after a colon. */
	colon = strchr(name, ':');
	if (colon && rows_is_number(colon + 1))
		*colon = '\0';

	const char *whole = arena_printf(reading->scratch, "%s", name);

	at = strchr(name, '@');
	if (at)
		*at = '\0';
	/* "gpu1,2" is a slip, and the resolver would take 2 for the address 0.0.0.2. */
	if (!hostlist_is_name(name) || (at && !hostlist_is_name(at + 1)) ||
	    rows_is_number(at ? at + 1 : name))
		return refuse(reading, "is not a host name");
	if (reading->names.count == NAMES_READ_MAX)
		return refuse(reading, "makes too many hosts");
	if (!arena_push(reading->scratch, reading->names.names, reading->names.count, whole))
		return error_set(reading->err, -ENOMEM, "cannot read the hosts");
	return 0;
}

struct range {
	uint32_t first, last;
	int width;
};

static bool take_number(const char **at, uint32_t *ret, int *ret_width)
{
	*at += strspn(*at, " ");
	*ret_width = strspn(*at, DIGITS);
	*ret = strtoul(*at, NULL, 10);
	*at += *ret_width;
	*at += strspn(*at, " ");
	return *ret_width && *ret_width <= RANGE_DIGITS_MAX;
}

/* "7", "01-16", Ansible's "01:16" or the shell's "01..16". The first number sets the width. */
static bool take_range(const char **at, struct range *ret)
{
	int width;

	if (!take_number(at, &ret->first, &ret->width))
		return false;
	ret->last = ret->first;

	size_t joint = text_starts_with(*at, "..") ? 2 : **at == '-' || **at == ':';

	*at += joint;
	return !joint || take_number(at, &ret->last, &width);
}

/* Add every name that is the first @length bytes of @name followed by a form of @pattern. */
static int expand(struct hostlist_reader *reading, char *name, size_t length, const char *pattern,
		  int depth)
{
	size_t plain = strcspn(pattern, "[{");
	const char *at = pattern + plain;

	if (length + plain + (*at ? RANGE_DIGITS_MAX : 0) > HOSTLIST_NAME_MAX || depth > RANGES_MAX)
		return refuse(reading, "is too long");
	length += sprintf(name + length, "%.*s", (int)plain, pattern);
	if (!*at)
		return add_name(reading, name);

	const char *end = strchr(at, *at == '[' ? ']' : '}');

	if (!end)
		return refuse(reading, "has a bracket that is not closed");
	while (at < end) {
		struct range range;

		at++;
		if (!take_range(&at, &range) || (at != end && *at != ','))
			return refuse(reading,
				      "has something other than numbers and ranges in brackets");
		if (range.last < range.first)
			return refuse(reading, "has a range that runs backwards");
		for (uint32_t number = range.first; number <= range.last; number++) {
			int digits = sprintf(name + length, "%0*u", range.width, number);
			int result = expand(reading, name, length + digits, end + 1, depth + 1);

			if (result)
				return result;
		}
	}
	return 0;
}

static int add_word(struct hostlist_reader *reading, const char *word)
{
	char name[HOSTLIST_NAME_MAX + 1];

	reading->word = word;
	return expand(reading, name, 0, word, 0);
}

/* Cut the next word from the front of @text. NULL at the end. */
static char *take_word(char **text)
{
	char *word = *text + strspn(*text, SEPARATORS), *end = word + rows_span(word, SEPARATORS);

	*text = end + (*end != '\0');
	*end = '\0';
	return *word ? word : NULL;
}

static int compare_entries(const void *a, const void *b)
{
	const char *const *left = *(const char *const *const *)a;
	const char *const *right = *(const char *const *const *)b;

	return strcasecmp(*left, *right) ?: array_order(left, right);
}

/* Add what was read to @list, which keeps the first of equal names. */
static int merge(struct hostlist_reader *reading, struct arena *arena, struct hostlist *list)
{
	uint32_t old = list->count, count = old + reading->names.count;
	const char **names = arena_new(reading->scratch, const char *, count);
	const char ***sorted = arena_new(reading->scratch, const char **, count);

	if (!names || !sorted || reading->scratch->failed)
		return error_set(reading->err, -ENOMEM, "cannot read the hosts");
	for (uint32_t i = 0; i < count; i++) {
		names[i] = i < old ? list->names[i] : reading->names.names[i - old];
		sorted[i] = &names[i];
	}
	array_sort(sorted, count, compare_entries);
	for (uint32_t i = count; i > 1; i--)
		if (!strcasecmp(*sorted[i - 1], *sorted[i - 2]))
			*sorted[i - 1] = NULL;

	for (uint32_t i = old; i < count; i++) {
		if (names[i] && list->count == HOSTLIST_HOSTS_MAX)
			return error_say(reading->err, -E2BIG, "there are more than %d hosts",
					 HOSTLIST_HOSTS_MAX);
		if (names[i])
			arena_push(arena, list->names, list->count,
				   arena_printf(arena, "%s", names[i]));
	}
	return arena->failed ? error_set(reading->err, -ENOMEM, "cannot read the hosts") : 0;
}

int hostlist_add_text(struct hostlist *list, const char *text, struct arena *arena,
		      struct error *err)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(ROWS_SCRATCH_BYTES_MAX);
	struct hostlist_reader reading = { .scratch = &scratch, .err = err, .where = "" };
	_cleanup_(freep) char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return error_set(err, -ENOMEM, "cannot read the hosts");
	for (const char *word; (word = take_word(&rest));) {
		int result = add_word(&reading, word);

		if (result && strchr(word, '/'))
			error_remedy(err, "for a file of hosts, use --hostfile");
		if (result)
			return result;
	}
	if (!reading.names.count)
		return error_say(err, -EINVAL, "the list of hosts is empty");
	return merge(&reading, arena, list);
}

/* A line of a host file, or a cell under a heading. */
struct host_line {
	char **words;
	uint32_t count;
	bool has_commas;
	bool is_one_list; /* nothing but commas part its words, and it is no row of a table */
};

static struct host_line cut_words(struct arena *arena, char *const *cells, uint32_t count)
{
	struct host_line line = { 0 };

	for_each_item(cell, cells, count) {
		char *rest = (char *)arena_printf(arena, "%s", *cell);

		for (char *word; !arena->failed && (word = take_word(&rest));) {
			/* As `kubectl get -o name` writes them. */
			if (text_starts_with(word, "node/") || text_starts_with(word, "pod/"))
				word = strchr(word, '/') + 1;
			/* The dash of a list in YAML or Markdown. */
			if (line.count || !text_equal(word, "-"))
				arena_push(arena, line.words, line.count, word);
		}
	}
	return line;
}

/* The number of words from @at on that are slots or settings: "8", "slots=8", "slots = 8". */
static uint32_t count_settings(const struct host_line *line, uint32_t at)
{
	uint32_t end = at + (at < line->count && rows_is_number(line->words[at]));

	while (end < line->count && isalpha((unsigned char)line->words[end][0])) {
		const char *word = line->words[end];
		const char *next = end + 1 < line->count ? line->words[end + 1] : "";

		if (strchr(word, '='))
			end += 1 + (text_ends_with(word, "=") && rows_is_number(next));
		else if (next[0] == '=' && (next[1] || end + 2 < line->count))
			end += next[1] ? 2 : 3;
		else
			break;
	}
	return end - at;
}

/* True if two names differ only in their numbers, as gpu7 and gpu[10-12] do. */
static bool are_alike(const char *a, const char *b)
{
	while (*a && *b) {
		size_t left = strspn(a, NUMBERING), right = strspn(b, NUMBERING);

		if (!left != !right || (!left && strncasecmp(a, b, 1)))
			return false;
		a += left ?: 1;
		b += right ?: 1;
	}
	return !*a && !*b;
}

/*
 * Hosts, each with its slots or settings. A word beside a host could as well be its state, its rack
 * or its other name, so it counts as a host only if it is like the first.
 */
static int add_entries(struct hostlist_reader *reading, const struct host_line *line)
{
	bool is_list = line->is_one_list && !count_settings(line, 1);

	for (uint32_t at = 0; at < line->count; at += 1 + count_settings(line, at + 1)) {
		const char *word = line->words[at], *first = line->words[0];
		bool is_listed = is_list && is_address(word, AF_INET) == is_address(first, AF_INET);
		int result = add_word(reading, word);

		if (result)
			return result;
		if (!is_listed && !are_alike(first, word))
			return refuse_in_file(
				reading, word,
				"may be another host, or say something about the first");
	}
	return 0;
}

/* A line of /etc/hosts: an address and its names. */
static bool is_address_with_names(const struct host_line *line)
{
	for (uint32_t i = 0; i < line->count; i++) {
		const char *word = line->words[i];

		if (i ? !hostlist_is_name(word) || rows_is_number(word) || is_any_address(word)
		      : !is_any_address(word))
			return false;
	}
	return line->count > 1 && !line->has_commas;
}

static int add_address(struct hostlist_reader *reading, const char *address, const char *name)
{
	/* Every system has these. */
	if (text_starts_with(name, "localhost") || text_starts_with(name, "ip6-"))
		return 0;
	if (text_starts_with(address, "127."))
		return refuse_in_file(reading, address,
				      "is the address that any host has for itself");
	return add_word(reading, address);
}

/* A line of Grid Engine's $PE_HOSTFILE: the host, its slots, QUEUE@HOST and processors. */
static bool is_queue_instance(const struct host_line *line)
{
	const char *host = line->count > 2 ? text_after(line->words[2], "@") : "";
	size_t stem = strcspn(host, ".");

	return stem && rows_is_number(line->words[1]) && stem == strcspn(line->words[0], ".") &&
	       !strncasecmp(host, line->words[0], stem);
}

/* Every word has to have a meaning in one of these forms. */
static int add_line(struct hostlist_reader *reading, const struct host_line *line)
{
	if (is_address_with_names(line))
		return add_address(reading, line->words[0], line->words[1]);
	if (is_queue_instance(line))
		return add_word(reading, line->words[0]);
	return add_entries(reading, line);
}

/* Add the hosts in @cells, which are all of a row or one of its cells. */
static int add_cells(struct hostlist_reader *reading, const struct row *row, char *const *cells,
		     uint32_t count, bool may_be_list)
{
	struct host_line line = cut_words(reading->scratch, cells, count);
	uint32_t commas = 0;

	for (const char *at = count == 1 ? *cells : row->text; *(at += rows_span(at, ",;")); at++)
		commas++;
	line.has_commas = commas;
	line.is_one_list = may_be_list && commas + 1 >= line.count;
	return add_line(reading, &line);
}

static void move_to(struct hostlist_reader *reading, const struct row *row)
{
	reading->where = arena_printf(reading->scratch, "%s, line %u: ", reading->path, row->line);
}

static int add_lines(struct hostlist_reader *reading, const struct row *rows, uint32_t count)
{
	bool has_hosts = true;
	int result = 0;

	for (uint32_t i = 0; i < count && !result; i++) {
		const struct row *row = &rows[i];
		const char *start = row->cells[0];

		move_to(reading, row);
		/* Ansible's groups. Those such as [gpu:vars] and [all:children] list no hosts. */
		if (row->cell_count == 1 && start[0] == '[' && isalpha((unsigned char)start[1]) &&
		    text_ends_with(start, "]"))
			has_hosts = !strchr(start, ':');
		else if (has_hosts)
			result = add_cells(reading, row, row->cells, row->cell_count, count == 1);
	}
	return result;
}

/* Return: the column of hosts if @row is headings, else -1. */
static int find_host_column(const struct row *row)
{
	if (!row_may_be_headings(row))
		return -1;

	int column = row_find_column(row, rows_host_headings);

	/* Further right, as in squeue's table, NAME is that of something else. */
	return column < 0 && !strcasecmp(row->cells[0], "name") ? 0 : column;
}

static int add_table_row(struct hostlist_reader *reading, const struct row *headings,
			 uint32_t column, struct row *row)
{
	const char *trouble = row_align(row, headings, column, reading->scratch);
	const char *cell = column < row->cell_count ? row->cells[column] : "";

	move_to(reading, row);
	if (trouble)
		return error_say(reading->err, -EINVAL, "%s%s", reading->where, trouble);
	if (!cell[0])
		return error_say(reading->err, -EINVAL, "%sthere is no host in column %u",
				 reading->where, column + 1);
	/* A job that waits has a reason in place of its nodes. */
	if (cell[0] == '(' && text_equal(headings->cells[column], "NODELIST(REASON)"))
		return 0;
	if (rows_find_name(cell, rows_host_headings) >= 0 || !strcasecmp(cell, "name"))
		return refuse_in_file(reading, cell, "may be a host or another heading");
	if (text_ends_with(cell, ","))
		return refuse_in_file(reading, cell, "is a list that goes on in the next column");
	return add_cells(reading, row, row->cells + column, 1, true);
}

static int add_table(struct hostlist_reader *reading, const struct rows *rows, uint32_t top,
		     uint32_t column)
{
	const struct row *headings = &rows->items[top];
	const char *heading = headings->cells[column];
	uint32_t end = rows->count - !strcasecmp(rows->items[rows->count - 1].cells[0], "total");
	/* Titles may stand above headings, but so may hosts above one that is called "node". */
	bool is_below_hosts =
		top && headings->cell_count == 1 && !add_lines(reading, rows->items, top);
	int result = 0;

	reading->names.count = 0;
	move_to(reading, headings);
	if (is_below_hosts)
		return refuse_in_file(reading, heading, "may be a host or a heading");
	if (column && row_find_column(headings, (const char *const[]){ "restarts", NULL }) >= 0 &&
	    text_equal(headings->cells[0], "NAME"))
		return refuse_in_file(reading, heading, "lists nodes, while NAME lists pods");
	if (headings->cell_count == 1 && end > top)
		return add_lines(reading, headings + 1, end - top - 1);
	for (uint32_t i = top + 1; i < end && !result; i++)
		result = add_table_row(reading, headings, column, &rows->items[i]);
	return result;
}

static int add_rows(struct hostlist_reader *reading, const struct rows *rows)
{
	for (uint32_t i = 0; i < rows->count && i < ROWS_TITLES_MAX; i++) {
		int column = find_host_column(&rows->items[i]);

		if (column >= 0)
			return add_table(reading, rows, i, column);
	}
	return add_lines(reading, rows->items, rows->count);
}

int hostlist_add_file(struct hostlist *list, const char *path, struct arena *arena,
		      struct error *err)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(ROWS_SCRATCH_BYTES_MAX);
	struct hostlist_reader reading = { .scratch = &scratch, .err = err, .path = path };
	struct rows rows;
	int result = rows_read(path, &scratch, err, &rows) ?: add_rows(&reading, &rows);

	if (scratch.failed)
		return error_say(err, -ENOMEM, "%s has too many values to hold", path);
	if (!result && !reading.names.count)
		return error_say(err, -EINVAL, "%s names no host", path);
	return result ?: merge(&reading, arena, list);
}
