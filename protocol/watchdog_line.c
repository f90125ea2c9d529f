// SPDX-License-Identifier: MIT
#include "protocol/watchdog_line.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/text.h"

#define ESCAPE '\033'
#define DIGITS_MAX 18
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const struct wording {
	const char *text;
	const char *also; /* somewhere in the line */
	const char *backend;
	enum watchdog_kind kind;
} wordings[] = {
#define LOG_LINE(...) { __VA_ARGS__ },
#include "protocol/libraries/all.inc"
};

/* What follows the first @key in @line and the spaces after it; or NULL. Spaces do not count. */
static const char *after(const char *line, const char *key)
{
	for (; (line = strchr(line, *key)); line++) {
		const char *at = line, *wanted = key;

		for (;; at++, wanted++) {
			while (*at == ' ')
				at++;
			while (*wanted == ' ')
				wanted++;
			if (!*wanted)
				return at;
			if (*at != *wanted)
				break;
		}
	}
	return NULL;
}

static int64_t number_at(const char *at)
{
	size_t digits = strspn(at, "0123456789");

	return digits && digits <= DIGITS_MAX ? strtoll(at, NULL, 10) : -1;
}

/* The number after the first of @keys that has one. They end with NULL. */
static int64_t number_after(const char *line, const char *const *keys)
{
	for (; *keys; keys++) {
		const char *found = after(line, *keys);

		if (found && number_at(found) >= 0)
			return number_at(found);
	}
	return -1;
}

#define NUMBER_AFTER(line, ...) number_after(line, (const char *const[]){ __VA_ARGS__, NULL })

static void copy_word_after(const char *line, const char *key, char ret[WATCHDOG_WORD_MAX])
{
	const char *word = after(line, key) ?: "", *next = strstr(word, "Rank");
	size_t length = strspn(word, WORD_LETTERS);

	snprintf(ret, WATCHDOG_WORD_MAX, "%.*s",
		 (int)(next ? MIN(length, (size_t)(next - word)) : length), word);
}

/* "Rank N" counts within a group, so it is the global rank only in the default group. */
static void read_names(const char *line, struct watchdog_line *ret)
{
	const char *group = after(line, "[PG");

	ret->group_id = NUMBER_AFTER(line, "[PG ID", "[PG");
	ret->group_rank =
		group ? NUMBER_AFTER(group, "Rank") : NUMBER_AFTER(line, "[Rank", "[rank=");
	copy_word_after(line, after(line, "[TC]") ? "[name=" : "PG GUID", ret->group);
	if (after(line, "(default_pg)") || after(line, "[PG 0 Rank"))
		snprintf(ret->group, sizeof(ret->group), "0");
	/* PyTorch's own prefix is the last: torchrun's --tee puts a local rank before it. */
	for (const char *at = line; (at = strstr(at, "[rank")); at++) {
		const char *digits = at + strlen("[rank");

		if (number_at(digits) >= 0 &&
		    text_starts_with(digits + strspn(digits, "0123456789"), "]:"))
			ret->rank = number_at(digits);
	}
	if (ret->rank < 0 && text_equal(ret->group, "0"))
		ret->rank = ret->group_rank;
}

bool watchdog_line_parse(const char *line, struct watchdog_line *ret)
{
	if (text_starts_with(line, JOB_TEXT_MARGIN))
		return false;
	for_each_item(wording, &wordings[0], ARRAY_SIZE(wordings)) {
		if (!after(line, wording->text) || (*wording->also && !after(line, wording->also)))
			continue;

		const char *count =
			after(line, "completed NCCL work:") ?: after(line, "completed work:");

		*ret = (struct watchdog_line){
			.kind = wording->kind,
			.backend = wording->backend,
			.rank = -1,
			.sequence = NUMBER_AFTER(line, "SeqNum=", "at work sequence id:",
						 "at work:", "Timeout at NCCL work:"),
			.enqueued = NUMBER_AFTER(line, "enqueued NCCL work:", "enqueued work:"),
			.completed = count ? number_at(count) : -1,
			.timeout_ms = NUMBER_AFTER(line, "Timeout(ms)=", "Timed out waiting",
						   "timed out after"),
			.waited_ms = NUMBER_AFTER(line, "ran for", "timed out after"),
			.input_count = NUMBER_AFTER(line, "NumelIn="),
			.output_count = NUMBER_AFTER(line, "NumelOut="),
			.has_counts = count && *count,
		};
		copy_word_after(line, "OpType=", ret->operation);
		read_names(line, ret);
		return true;
	}
	return false;
}

/*
 * Take out colour codes, the NULs that a crash of a file system leaves, and the no-break spaces of
 * a log that was copied from a page.
 */
static void make_plain(char *line, size_t length)
{
	size_t kept = 0;

	line[length] = '\0';
	for (size_t i = 0; i < length; i++) {
		if (line[i] == '\xc2' && line[i + 1] == '\xa0')
			line[++i] = ' ';
		if (line[i] == ESCAPE && line[i + 1] == '[')
			i += 2 + strspn(line + i + 2, "0123456789;?");
		else if (line[i])
			line[kept++] = line[i];
	}
	line[kept] = '\0';
}

void watchdog_reader_feed(struct watchdog_reader *reader, const char *bytes, size_t size,
			  watchdog_callback callback, void *context)
{
	struct watchdog_line line;

	for_each_item(byte, bytes, size) {
		if (*byte == '\n' || *byte == '\r') {
			make_plain(reader->line, reader->length);
			reader->length = 0;
			if (watchdog_line_parse(reader->line, &line))
				callback(context, &line);
			continue;
		}
		if (reader->length == WATCHDOG_LINE_MAX) {
			reader->length /= 2;
			memcpy(reader->line, reader->line + reader->length, reader->length);
		}
		reader->line[reader->length++] = *byte;
	}
}

bool watchdog_line_is_collective(const struct watchdog_line *line)
{
	return line->sequence >= 0 && !text_equal(line->operation, "SEND") &&
	       !text_equal(line->operation, "RECV") && !text_equal(line->operation, "COALESCED");
}
