// SPDX-License-Identifier: MIT
#include "protocol/libraries/libraries.h"

#include "base/cleanup.h"
#include "base/text.h"

#define NATIVE NULL

static const struct frame_row {
	const char *file;
	const char *functions;
	unsigned int value;
	const char *name;
} call_rows[] = {
#define CALL(file, functions, kind, name) { file, functions, kind, name },
#include "protocol/libraries/all.inc"
}, mark_rows[] = {
#define MARK(file, functions, marks) { file, functions, marks, NULL },
#include "protocol/libraries/all.inc"
};

static const struct name_row {
	const char *names;
	unsigned int value;
} name_rows[] = {
#define NAMES(role, names) { names, role },
#include "protocol/libraries/all.inc"
}, backend_rows[] = {
#define BACKEND(name, traits) { name, traits },
#include "protocol/libraries/all.inc"
};

static bool word_matches(const char *word, size_t length, const char *name)
{
	if (length > 1 && *word == '*')
		return memmem(name, strlen(name), word + 1, length - 2);
	if (word[length - 1] == '*')
		return strncmp(word, name, length - 1) == 0;
	/* A compiler's copies of a function end in ".part.0" or " [clone .cold]". */
	return strncmp(word, name, length) == 0 && strchr(". ", name[length]);
}

static bool any_word_matches(const char *words, const char *name)
{
	for (size_t length; (length = strcspn(words, " "));
	     words += length + (words[length] == ' '))
		if (word_matches(words, length, name))
			return true;
	return false;
}

bool library_name_is(enum name_role role, const char *name)
{
	for_each_item(row, &name_rows[0], ARRAY_SIZE(name_rows))
		if (row->value == role && any_word_matches(row->names, name))
			return true;
	return false;
}

bool library_text_has(enum name_role role, const char *text)
{
	size_t size = strlen(text);

	for_each_item(row, &name_rows[0], ARRAY_SIZE(name_rows))
		for (const char *part = row->value == role ? row->names : "", *end; *part;
		     part = end + (*end == '|')) {
			end = strchrnul(part, '|');
			if (memmem(text, size, part, end - part))
				return true;
		}
	return false;
}

bool library_backend_is(const char *backend, enum backend_trait trait)
{
	for_each_item(row, &backend_rows[0], ARRAY_SIZE(backend_rows))
		if (text_equal(row->names, backend))
			return row->value & trait;
	return false;
}

static const char *plain_name(const char *file, const char *function)
{
	const char *dot = file ? strrchr(function, '.') : NULL;

	return dot ? dot + 1 : function + library_name_is(NAME_ALIAS_FUNCTION, function);
}

static bool row_matches(const struct frame_row *row, const char *file, const char *name)
{
	return !row->file == !file && (!file || strstr(file, row->file)) &&
	       any_word_matches(row->functions, name);
}

struct library_call library_find_call(const char *file, const char *function)
{
	const char *name = plain_name(file, function);

	for_each_item(row, &call_rows[0], ARRAY_SIZE(call_rows))
		if (row_matches(row, file, name))
			return (struct library_call){ row->name ?: name, row->value };
	return (struct library_call){ "", CALL_NONE };
}

unsigned int library_find_marks(const char *file, const char *function)
{
	const char *name = plain_name(file, function);
	unsigned int marks = 0;

	for_each_item(row, &mark_rows[0], ARRAY_SIZE(mark_rows))
		marks |= row_matches(row, file, name) ? row->value : 0;
	return marks;
}
