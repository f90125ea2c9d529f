// SPDX-License-Identifier: MIT
#include "base/index.h"

#include <uthash.h>

struct index_entry {
	uint64_t key;
	uint32_t number;
	UT_hash_handle hh;
};

uint32_t index_find(const struct index *index, uint64_t key)
{
	struct index_entry *entry;

	HASH_FIND(hh, index->table, &key, sizeof(key), entry);
	return entry ? entry->number : INDEX_NONE;
}

uint32_t index_add(struct index *index, struct arena *arena, uint64_t key)
{
	uint32_t number = index_find(index, key);

	if (number != INDEX_NONE)
		return number;

	struct index_entry *entry = arena_new(arena, struct index_entry, 1);

	if (!entry)
		return INDEX_NONE;
	*entry = (struct index_entry){ .key = key, .number = index->count };
	HASH_ADD(hh, index->table, key, sizeof(entry->key), entry);
	if (!entry->hh.tbl) {
		arena->failed = true;
		return INDEX_NONE;
	}
	return index->count++;
}

void index_deinit(struct index *index)
{
	HASH_CLEAR(hh, index->table);
	index->count = 0;
}
