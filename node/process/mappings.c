// SPDX-License-Identifier: MIT
#include "node/process/mappings.h"

#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

#define DELETED_SUFFIX " (deleted)"

/* Read a number and step over the one character after it. sscanf() is ten times slower. */
static uint64_t take_number(char **at, int base)
{
	uint64_t value = strtoull(*at, at, base);

	*at += **at != '\0';
	return value;
}

static bool parse_line(char *at, struct mapping *ret)
{
	*ret = (struct mapping){ .start = take_number(&at, 16) };
	ret->end = take_number(&at, 16);
	if (ret->end <= ret->start || strnlen(at, 5) < 5)
		return false;
	ret->readable = at[0] == 'r';
	ret->writable = at[1] == 'w';
	ret->executable = at[2] == 'x';
	ret->shared = at[3] == 's';
	at += 5;
	ret->offset = take_number(&at, 16);

	unsigned int major = take_number(&at, 16), minor = take_number(&at, 16);

	ret->device = makedev(major, minor);
	ret->inode = take_number(&at, 10);
	at += strspn(at, " ");
	ret->deleted = ret->inode && text_ends_with(at, DELETED_SUFFIX);
	if (ret->deleted)
		at[strlen(at) - strlen(DELETED_SUFFIX)] = '\0';
	ret->path = at;
	return true;
}

/* A library's segments follow each other, with at most anonymous gaps between them. */
static void mark_programs(struct mapping *items, size_t count)
{
	for (size_t first = 0, end; first < count; first = end) {
		bool has_code = false;

		for (end = first; end < count; end++) {
			if (end > first && !items[first].inode)
				break;
			if (items[end].inode && (items[end].inode != items[first].inode ||
						 items[end].device != items[first].device))
				break;
			has_code |= items[end].inode && items[end].executable;
		}
		for (size_t i = first; i < end; i++)
			items[i].of_program = has_code && items[i].inode;
	}
}

static bool repeats_path(const struct mappings *mappings, const struct mapping *mapping)
{
	return mapping > mappings->items && text_equal(mapping[-1].path, mapping->path);
}

/* They are a small part of the text, and a watch holds those of every process of a job for good. */
static void keep_only_paths(struct mappings *mappings)
{
	size_t size = 1;

	for_each_item(mapping, mappings->items, mappings->count)
		size += repeats_path(mappings, mapping) ? 0 : strlen(mapping->path) + 1;

	char *paths = malloc(size), *at = paths;

	if (!paths)
		return;
	for_each_item(mapping, mappings->items, mappings->count) {
		const char *path = mapping->path;

		mapping->path = repeats_path(mappings, mapping) ? mapping[-1].path : at;
		if (mapping->path == at)
			at = stpcpy(at, path) + 1;
	}
	free(mappings->text);
	mappings->text = paths;
}

int mappings_parse(struct mappings *mappings, char *text)
{
	struct mappings fresh = { .text = text, .generation = mappings->generation + 1 ?: 1 };
	size_t capacity = 0;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;

		if (!parse_line(line, &mapping))
			continue;
		/* The file is read in pieces while the process runs, so entries can overlap. */
		while (fresh.count && fresh.items[fresh.count - 1].end > mapping.start)
			fresh.count--;
		if (array_reserve(fresh.items, capacity, fresh.count + 1)) {
			mappings_deinit(&fresh);
			return -ENOMEM;
		}
		fresh.items[fresh.count++] = mapping;
	}
	mark_programs(fresh.items, fresh.count);
	keep_only_paths(&fresh);
	mappings_deinit(mappings);
	*mappings = fresh;
	return 0;
}

void mappings_deinit(struct mappings *mappings)
{
	free(mappings->items);
	free(mappings->text);
	*mappings = (struct mappings){ 0 };
}

static int compare_address(const void *key, const void *item)
{
	const struct mapping *mapping = item;
	uint64_t address = *(const uint64_t *)key;

	return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *mappings_find(const struct mappings *mappings, uint64_t address)
{
	if (!mappings->count)
		return NULL;
	return bsearch(&address, mappings->items, mappings->count, sizeof(*mappings->items),
		       compare_address);
}

const struct mapping *mappings_find_code(const struct mappings *mappings, const char *prefix)
{
	for_each_item(mapping, mappings->items, mappings->count)
		if (mapping->executable && mapping->inode &&
		    text_starts_with(text_basename(mapping->path), prefix))
			return mapping;
	return NULL;
}

const struct mapping *mappings_find_library(const struct mappings *mappings, enum name_role role)
{
	for_each_item(mapping, mappings->items, mappings->count)
		if (mapping->executable && mapping->inode &&
		    library_name_is(role, text_basename(mapping->path)))
			return mapping;
	return NULL;
}
