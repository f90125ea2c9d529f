// SPDX-License-Identifier: MIT
#include "protocol/log_text.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"
#include "protocol/recorder.h"
#include "protocol/secrets.h"

#define TRACEBACK_START "Traceback (most recent call last):"
#define FRAME_START "  File \""
#define TAG_COLUMN_MAX 80	 /* a prefix is near the start of its line */
#define TRACEBACK_LINES_MAX 4096 /* with those that other ranks wrote in between */
#define TRACEBACKS_TRIED_MAX 16
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.<>"

struct log_lines {
	struct log_line *items;
	uint32_t count;
};

/* Drop each sequence that sets a colour or moves the cursor. */
static void drop_escapes(char *line)
{
	char *out = line;

	for (const char *at = line; *at;) {
		if (at[0] != '\033' || at[1] != '[') {
			*out++ = *at++;
			continue;
		}
		at += 2 + strspn(at + 2, "0123456789;?");
		at += *at != '\0';
	}
	*out = '\0';
}

static bool is_blank(const char *text)
{
	return !text[strspn(text, " \t\r")];
}

/* What a terminal would show of @line. */
static const char *clean(char *line)
{
	char *last;

	drop_escapes(line);
	while ((last = strrchr(line, '\r')) && is_blank(last))
		*last = '\0';
	return last ? last + 1 : line;
}

/* PyTorch's "[rank3]:", the "[Rank 3]" of many loggers, and mpirun's "[1,3]<stdout>:". */
static uint32_t read_tag(const char *line)
{
	for (const char *at = line; (at = strchr(at, '[')) && at - line < TAG_COLUMN_MAX; at++) {
		bool has_word = strncasecmp(at + 1, "rank", strlen("rank")) == 0;
		const char *number =
			has_word ? at + strlen("[rank") : at + 1 + strspn(at + 1, DIGITS);
		char *end;

		number += strspn(number, has_word ? " :" : ",");

		unsigned long rank = strtoul(number, &end, 10);

		if (isdigit((unsigned char)*number) && rank < RANKS_MAX &&
		    text_starts_with(end, has_word ? "]" : "]<std"))
			return rank + 1;
	}
	return LOG_TAG_NONE;
}

static struct log_lines split(char *text, size_t size, struct arena *arena)
{
	struct log_lines lines = { 0 };

	for (char *at = text; (at = memchr(at, '\0', text + size - at));)
		*at = ' ';
	for (char *line; (line = strsep(&text, "\n"));) {
		const char *shown = clean(line);

		if (!is_blank(shown))
			arena_push(arena, lines.items, lines.count,
				   (struct log_line){ shown, read_tag(shown) });
	}
	return lines;
}

static bool may_be_of(const struct log_line *line, uint32_t tag)
{
	return line->tag == LOG_TAG_NONE || tag == LOG_TAG_NONE || line->tag == tag;
}

static const char *masked(struct arena *arena, const char *text)
{
	return secrets_mask(arena, text, strlen(text));
}

static bool differ_only_in_numbers(const char *a, const char *b)
{
	for (; *a || *b; a++, b++) {
		a += strspn(a, DIGITS);
		b += strspn(b, DIGITS);
		if (*a != *b || !*a)
			break;
	}
	return *a == *b;
}

/*
 * Of lines that repeat, step after step or rank after rank, the last stands for all. A rank that
 * has exited can be found only in the log of another, so the very last of any rank are kept too.
 */
static void keep_last_lines(struct log_lines lines, uint32_t tag, struct arena *arena,
			    struct log_excerpt *ret)
{
	const struct log_line *kept[2 * LOG_LINES_MAX];
	uint32_t count = 0, own_count = 0;

	for (uint32_t i = lines.count; i-- > 0 && own_count < LOG_LINES_MAX;) {
		const struct log_line *line = &lines.items[i];
		bool is_wanted = may_be_of(line, tag) || i + LOG_LINES_MAX >= lines.count;

		for_each_item(later, &kept[0], count)
			is_wanted =
				is_wanted && ((*later)->tag != line->tag ||
					      !differ_only_in_numbers((*later)->text, line->text));
		if (!is_wanted)
			continue;
		kept[count++] = line;
		own_count += may_be_of(line, tag);
	}
	while (count--)
		arena_push(arena, ret->lines, ret->line_count,
			   (struct log_line){ masked(arena, kept[count]->text), kept[count]->tag });
}

/* @text follows FRAME_START: `train.py", line 8, in load`. */
static bool read_frame(const char *text, struct arena *arena, struct frame *ret)
{
	const char *end = strstr(text, "\", line ");
	const char *function = end ? text_after(end, ", in ") : "";

	if (!*function)
		return false;
	*ret = (struct frame){ .kind = FRAME_PYTHON,
			       .file = arena_text(arena, text, MIN(end - text, PATH_MAX)),
			       .line = strtoul(text_after(end, ", line "), NULL, 10),
			       .function = secrets_mask(arena, function,
							strspn(function, NAME_CHARACTERS)),
			       .module = "" };
	return true;
}

/* As "KeyError: 'label'", or a class alone, as "queue.Empty". */
static bool names_error(const char *text)
{
	size_t length = strspn(text, NAME_CHARACTERS);
	const char *dot = memrchr(text, '.', length), *class = dot ? dot + 1 : text;

	return isupper((unsigned char)class[*class == '_']) &&
	       (text[length] == ':' || !text[length]);
}

/*
 * Loggers put a prefix of the same width before every line, and the frames show that width.
 *
 * Return: the line that ends the traceback which begins at @start; or NULL.
 */
static const struct log_line *read_traceback(const struct log_line *start,
					     const struct log_line *end, struct arena *arena,
					     struct log_traceback *ret)
{
	struct frame frames[LOG_TRACEBACK_FRAMES_MAX];
	size_t count = 0, width = 0;

	for (const struct log_line *line = start + 1;
	     line < end && line - start < TRACEBACK_LINES_MAX; line++) {
		const char *frame = strstr(line->text, FRAME_START);

		if (line->tag != start->tag)
			continue;
		if (frame && read_frame(frame + strlen(FRAME_START), arena,
					&frames[count % LOG_TRACEBACK_FRAMES_MAX])) {
			width = frame - line->text;
			count++;
		} else if (count && strlen(line->text) > width && names_error(line->text + width)) {
			ret->error =
				(struct log_line){ masked(arena, line->text + width), line->tag };
			while (count && ret->frame_count < LOG_TRACEBACK_FRAMES_MAX &&
			       !arena->failed)
				arena_push(arena, ret->frames, ret->frame_count,
					   frames[--count % LOG_TRACEBACK_FRAMES_MAX]);
			return line;
		}
	}
	return NULL;
}

static struct log_traceback *find_traceback(struct log_lines lines, uint32_t tag,
					    struct arena *arena)
{
	const struct log_line *end = lines.items + lines.count, *last = NULL;
	struct log_traceback found = { 0 };

	for (uint32_t i = lines.count, tried = 0;
	     !last && i-- > 0 && tried < TRACEBACKS_TRIED_MAX;) {
		if (may_be_of(&lines.items[i], tag) &&
		    strstr(lines.items[i].text, TRACEBACK_START)) {
			last = read_traceback(&lines.items[i], end, arena, &found);
			tried++;
		}
	}

	struct log_traceback *kept = last ? arena_new(arena, struct log_traceback, 1) : NULL;

	if (!kept)
		return NULL;
	while (++last < end)
		found.lines_after += may_be_of(last, found.error.tag ?: tag);
	*kept = found;
	return kept;
}

void log_text_excerpt(char *text, size_t size, uint32_t tag, struct arena *arena,
		      struct log_excerpt *ret)
{
	struct log_lines lines = split(text, size, arena);

	if (!lines.count)
		return;
	keep_last_lines(lines, tag, arena, ret);
	ret->traceback =
		find_traceback(lines, tag, arena) ?: find_traceback(lines, LOG_TAG_NONE, arena);
}
