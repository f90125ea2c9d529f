// SPDX-License-Identifier: MIT
#include "protocol/log_text.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"
#include "protocol/recorder.h"
#include "protocol/secrets.h"

#define TRACEBACK_START "Traceback (most recent call last):"
#define FRAME_START "  File \""
#define FRAME_LINE "\", line "
#define FRAME_FUNCTION ", in "
#define TAG_COLUMN_MAX 80	 /* a prefix is near the start of its line */
#define TRACEBACK_LINES_MAX 4096 /* with those that other ranks wrote in between */
#define REPEATS_MAX 1000	 /* what came before so many steps is old news */
#define TRACEBACKS_TRIED_MAX 16
#define TIME_LENGTH_MIN 8 /* as in 12:00:00 */
#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define NAME_CHARACTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_.<>"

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
	return !text[strspn(text, " \t")];
}

/* What a terminal would show of @line. */
static const char *clean(char *line)
{
	const char *shown = "";

	drop_escapes(line);
	for (const char *part; (part = strsep(&line, "\r"));)
		shown = is_blank(part) ? shown : part;
	return shown;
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
	uint32_t count = 0, own_count = 0, repeats = 0;

	for (uint32_t i = lines.count;
	     i-- > 0 && own_count < LOG_LINES_MAX && repeats < REPEATS_MAX;) {
		const struct log_line *line = &lines.items[i];
		bool is_wanted = may_be_of(line, tag) || i + LOG_LINES_MAX >= lines.count;

		for_each_item(later, &kept[0], count)
			is_wanted =
				is_wanted && ((*later)->tag != line->tag ||
					      !differ_only_in_numbers((*later)->text, line->text));
		repeats += !is_wanted && may_be_of(line, tag);
		if (!is_wanted)
			continue;
		kept[count++] = line;
		own_count += may_be_of(line, tag);
	}
	while (count--)
		arena_push(arena, ret->lines, ret->line_count,
			   (struct log_line){ masked(arena, kept[count]->text), kept[count]->tag });
}

/* Return: where @text has a frame, as in `  File "train.py", line 8, in load`; or NULL. */
static const char *find_frame(const char *text)
{
	const char *frame = strstr(text, FRAME_START);
	const char *rest = frame ? text_after(frame + strlen(FRAME_START), FRAME_LINE) : "";

	return *text_after(rest, FRAME_FUNCTION) ? frame : NULL;
}

static struct frame read_frame(const char *text, struct arena *arena)
{
	const char *file = text + strlen(FRAME_START), *end = strstr(file, FRAME_LINE);
	const char *function = text_after(end, FRAME_FUNCTION);

	return (struct frame){
		.kind = FRAME_PYTHON,
		.file = secrets_mask(arena, file, end - file),
		.line = strtoul(end + strlen(FRAME_LINE), NULL, 10),
		.function = secrets_mask(arena, function, strspn(function, NAME_CHARACTERS)),
		.module = "",
	};
}

/* As "KeyError: 'label'", "queue.Empty" or "socket.timeout: timed out", but not "INFO: saved". */
bool log_text_names_error(const char *text)
{
	size_t length = strspn(text, NAME_CHARACTERS);
	const char *dot = memrchr(text, '.', length), *class = dot ? dot + 1 : text;

	if (text[length] && text[length] != ':')
		return false;
	if (dot && (text_starts_with(class, "timeout:") ||
		    (length > strlen("error") &&
		     text_starts_with(text + length - strlen("error"), "error:"))))
		return true;
	class += *class == '_';
	return isupper((unsigned char)*class) && class + strcspn(class, LOWER) < text + length;
}

/*
 * True if the first @width bytes of @a and @b differ only in the time. The margin of an exception
 * group begins with a corner.
 */
static bool is_same_prefix(const char *a, const char *b, size_t width)
{
	for (size_t i = 0; i < width; i++) {
		size_t digits = strspn(a + i, DIGITS), time = strspn(a + i, DIGITS ":.,");

		if (digits && time >= TIME_LENGTH_MIN && digits + 1 < time &&
		    time == strspn(b + i, DIGITS ":.,"))
			i += time - 1;
		else if (digits && strncmp(a + i, b + i, MIN(digits, width - i)) == 0)
			i += digits - 1;
		else if (!a[i] || (a[i] != b[i] && (a[i] != '+' || b[i] != '|')))
			return false;
	}
	return true;
}

/* The line that starts a traceback may have more: a progress bar before it, or a message after. */
static const struct log_line *find_first_frame(const struct log_line *start,
					       const struct log_line *end)
{
	size_t room = strstr(start->text, TRACEBACK_START) - start->text;

	for (const struct log_line *line = start + 1; line < end; line++) {
		const char *frame = find_frame(line->text);
		size_t width = frame ? (size_t)(frame - line->text) : SIZE_MAX;

		if (width <= room &&
		    (is_same_prefix(start->text, line->text, width) ||
		     is_same_prefix(start->text + room - width, line->text, width)))
			return line;
	}
	return NULL;
}

/*
 * Loggers and launchers put a prefix before every line, which tells the lines of this traceback
 * from those that other processes wrote in between.
 *
 * Return: the line that ends the traceback which begins at @start, if it may be of @tag; or NULL.
 */
static const struct log_line *read_traceback(const struct log_line *start,
					     const struct log_line *end, uint32_t tag,
					     struct arena *arena, struct log_traceback *ret)
{
	end = start + MIN(end - start, TRACEBACK_LINES_MAX);

	const struct log_line *first = find_first_frame(start, end);
	const char *frames[LOG_TRACEBACK_FRAMES_MAX];

	if (!first || !may_be_of(first, tag))
		return NULL;

	size_t count = 0, width = find_frame(first->text) - first->text;

	for (const struct log_line *line = first; line < end; line++) {
		if (!is_same_prefix(first->text, line->text, width))
			continue;

		const char *text = line->text + width;

		if (find_frame(text) == text) {
			frames[count++ % LOG_TRACEBACK_FRAMES_MAX] = text;
		} else if (log_text_names_error(text)) {
			ret->error =
				(struct log_line){ masked(arena, text), first->tag ?: start->tag };
			for (size_t left = MIN(count, LOG_TRACEBACK_FRAMES_MAX); left--;)
				arena_push(arena, ret->frames, ret->frame_count,
					   read_frame(frames[--count % LOG_TRACEBACK_FRAMES_MAX],
						      arena));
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
			last = read_traceback(&lines.items[i], end, tag, arena, &found);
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
