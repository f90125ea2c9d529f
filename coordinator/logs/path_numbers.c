// SPDX-License-Identifier: MIT
#include "coordinator/logs/path_numbers.h"

#include <ctype.h>

#include "base/array.h"
#include "base/index.h"
#include "base/text.h"
#include "protocol/recorder.h"

#define NUMBERS_MAX 16 /* in one name; the last are read */
#define DIGITS "0123456789"
#define NONE (-1)

static int64_t number_at(const char *at)
{
	unsigned long long number =
		isdigit((unsigned char)*at) ? strtoull(at, NULL, 10) : RANKS_MAX;

	return number < RANKS_MAX ? (int64_t)number : NONE;
}

/* The last "rank2" or "rank_2" in @text that is not a local or a node's rank; or NONE. */
static int64_t find_named_rank(const char *text)
{
	int64_t rank = NONE;

	for (const char *at = text; (at = strcasestr(at, "rank")); at++) {
		const char *word = at > text && strchr("_-", at[-1]) ? at - 1 : at;
		const char *digits = at + strlen("rank");
		bool is_other = (word - text >= 5 && strncasecmp(word - 5, "local", 5) == 0) ||
				(word - text >= 4 && strncasecmp(word - 4, "node", 4) == 0);

		digits += *digits && strchr("_-=. ", *digits);
		if (!is_other && number_at(digits) >= 0)
			rank = number_at(digits);
	}
	return rank;
}

struct path_numbers path_numbers_of_log(const char *path)
{
	struct path_numbers numbers = { find_named_rank(text_basename(path)),
					.origin_length = strlen(path) };

	for (const char *at = path; (at = strstr(at, "attempt_")); at++) {
		const char *digits = at + strlen("attempt_"),
			   *end = digits + strspn(digits, DIGITS);
		const char *rank_end = *end == '/' ? end + 1 + strspn(end + 1, DIGITS) : end;

		if (number_at(digits) < 0 || *end != '/')
			continue;
		numbers.attempt = number_at(digits);
		numbers.has_attempt = true;
		if (*rank_end == '/' && number_at(end + 1) >= 0) {
			numbers.rank = number_at(end + 1);
			numbers.origin_length = rank_end - path;
		}
	}
	return numbers;
}

static const char *make_pattern(const char *name, struct arena *arena)
{
	char *pattern = arena_alloc(arena, strlen(name) + 1, 1), *out = pattern;

	for (size_t digits; pattern && *name; name += digits ?: 1)
		*out++ = (char)((digits = strspn(name, DIGITS)) ? '*' : *name);
	return pattern ?: "";
}

/* The number that is @place from the end of @text, counted from 0; or NONE. */
static int64_t number_from_end(const char *text, unsigned int place)
{
	for (const char *at = text + strlen(text); at-- > text;)
		if (isdigit((unsigned char)*at) &&
		    (at == text || !isdigit((unsigned char)at[-1])) && !place--)
			return number_at(at);
	return NONE;
}

/* One place for a number, over all the paths of a pattern. */
struct column {
	bool differs;
	bool is_in_range;
	bool is_distinct;
};

static struct column read_column(struct ranked_path **paths, size_t count, unsigned int place,
				 struct arena *arena)
{
	struct column column = { .is_in_range = true };
	struct index seen = { 0 };

	for_each_item(path, paths, count) {
		int64_t number = number_from_end((*path)->path, place);

		column.is_in_range &= number >= 0 && number < ((*path)->world_size ?: RANKS_MAX);
		index_add(&seen, arena, number);
	}
	column.differs = seen.count > 1;
	column.is_distinct = seen.count == count;
	return column;
}

static bool are_columns_equal(struct ranked_path **paths, size_t count, unsigned int one,
			      unsigned int other)
{
	for_each_item(path, paths, count)
		if (number_from_end((*path)->path, one) != number_from_end((*path)->path, other))
			return false;
	return true;
}

/* Return: the place of the ranks, counted from the end; or NONE if several could be it. */
static int choose_column(struct ranked_path **paths, size_t count, struct arena *arena)
{
	unsigned int in_name = 0;
	int best = 0, best_score = 0;
	bool is_tied = false;

	for (const char *at = (*paths)->pattern; *at; at++)
		in_name += *at == '*';
	/* With one file, nothing differs. A number of the name then goes before one of a folder. */
	for (unsigned int place = 0; place < (count == 1 ? in_name : NUMBERS_MAX); place++) {
		struct column column = read_column(paths, count, place, arena);
		int score =
			count == 1 ? column.is_in_range
				   : column.differs * (1 + 4 * (place < in_name) +
						       2 * column.is_in_range + column.is_distinct);

		if (score > best_score) {
			best = (int)place;
			best_score = score;
			is_tied = false;
		} else if (score && score == best_score && count > 1) {
			is_tied |= !are_columns_equal(paths, count, best, place);
		}
	}
	return is_tied ? NONE : best;
}

static void rank_pattern(struct ranked_path **paths, size_t count, struct arena *arena)
{
	bool has_number = strchr((*paths)->pattern, '*') || count > 1;
	bool is_named = true;
	int64_t first = find_named_rank((*paths)->path);
	bool differs = count == 1 || find_named_rank(text_basename((*paths)->path)) >= 0;

	/* A folder that all share may be called after a rank too. */
	for_each_item(path, paths, count) {
		is_named &= find_named_rank((*path)->path) >= 0;
		differs |= find_named_rank((*path)->path) != first;
	}
	is_named &= differs;

	int place = is_named ? 0 : choose_column(paths, count, arena);

	for_each_item(item, paths, count) {
		struct ranked_path *path = *item;
		int64_t rank = is_named			  ? find_named_rank(path->path)
			       : has_number && place >= 0 ? number_from_end(path->path, place)
							  : NONE;

		path->rank = rank < 0 ? 0 : rank;
		if (place < 0)
			path->problem = "several numbers in its name could be the rank; write "
					"\"rank\" before the right one";
		else if (rank < 0)
			path->problem = "its name gives no rank";
		else if (path->world_size && rank >= path->world_size)
			path->problem = arena_printf(
				arena, "its name gives rank %u, but its job has %u ranks",
				path->rank, path->world_size);
	}
}

static int compare_patterns(const void *a, const void *b)
{
	const struct ranked_path *x = *(struct ranked_path *const *)a;
	const struct ranked_path *y = *(struct ranked_path *const *)b;

	return strcmp(x->pattern, y->pattern) ?: strcmp(x->path, y->path);
}

void path_numbers_find_ranks(struct ranked_path **paths, size_t count, struct arena *arena)
{
	for_each_item(path, paths, count)
		(*path)->pattern = make_pattern(text_basename((*path)->path), arena);
	array_sort(paths, count, compare_patterns);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && text_equal(paths[end]->pattern, paths[first]->pattern))
			end++;
		rank_pattern(paths + first, end - first, arena);
	}
}
