// SPDX-License-Identifier: MIT
#include "protocol/dictionary.h"

#include <sys/param.h>
#include <uthash.h>
#include <xxhash.h>

#include "base/text.h"

/* A cut can split the last character, whose bytes are then escaped: so leave that one out. */
#define HASHED_TEXT_MAX (CODEC_TEXT_MAX - 4)

struct dictionary_entry {
	union { /* first, so that a pointer to either is a pointer to the entry */
		struct stack stack;
		struct members members;
	};
	uint64_t id;
	UT_hash_handle hh;
};

void dictionary_deinit(struct dictionary *dictionary)
{
	HASH_CLEAR(hh, dictionary->stacks);
	HASH_CLEAR(hh, dictionary->members);
	arena_deinit(&dictionary->arena);
}

static void *find(struct dictionary_entry *table, uint64_t id)
{
	struct dictionary_entry *entry;

	HASH_FIND_BYHASHVALUE(hh, table, &id, sizeof(id), (unsigned)id, entry);
	return entry;
}

static void *add(struct dictionary *dictionary, struct dictionary_entry **table,
		 const struct codec_type *type, const void *value, uint64_t id)
{
	struct dictionary_entry *entry = find(*table, id);

	if (entry)
		return entry;
	entry = arena_new(&dictionary->arena, struct dictionary_entry, 1);
	if (!entry || codec_copy(type, value, &dictionary->arena, entry))
		return NULL;
	entry->id = id;
	HASH_ADD_BYHASHVALUE(hh, *table, id, sizeof(id), (unsigned)id, entry);
	return entry->hh.tbl ? entry : NULL;
}

/*
 * IDs are stored in captures, so what goes into them is part of the file format. Text is hashed as
 * it will be stored, escaped and cut, so that a copy has the same ID as its original.
 */
static uint64_t hash_text(const char *text, uint64_t seed)
{
	size_t length = text ? strnlen(text, CODEC_TEXT_MAX) : 0;
	char escaped[TEXT_ESCAPED_SIZE(CODEC_TEXT_MAX)];

	if (!text_is_plain(text, length)) {
		text_escape(text, length, escaped);
		text = escaped;
		length = strlen(escaped);
	}
	return XXH3_64bits_withSeed(text, MIN(length, HASHED_TEXT_MAX), seed);
}

const struct stack *dictionary_add_stack(struct dictionary *dictionary, const struct stack *stack)
{
	uint64_t id = hash_text(stack->incomplete, 0);

	for (uint32_t i = 0; i < stack->frame_count && i < STACK_FRAMES_MAX; i++) {
		const struct frame *frame = &stack->frames[i];
		uint64_t numbers[] = { frame->address, frame->line, frame->kind, frame->inlined };

		id = XXH3_64bits_withSeed(numbers, sizeof(numbers), id);
		id = hash_text(frame->module,
			       hash_text(frame->file, hash_text(frame->function, id)));
	}
	id = id ?: 1;

	struct stack *copy = add(dictionary, &dictionary->stacks, &stack_codec, stack, id);
	if (copy)
		copy->id = id;
	return copy;
}

const struct members *dictionary_add_members(struct dictionary *dictionary,
					     const struct members *members)
{
	uint64_t id = XXH3_64bits(members->ranks, members->count * sizeof(*members->ranks)) ?: 1;
	struct members *copy = add(dictionary, &dictionary->members, &members_codec, members, id);

	if (copy)
		copy->id = id;
	return copy;
}

const struct stack *dictionary_stack(const struct dictionary *dictionary, uint64_t id)
{
	return find(dictionary->stacks, id);
}

const struct members *dictionary_members(const struct dictionary *dictionary, uint64_t id)
{
	return find(dictionary->members, id);
}

static const void *next(const struct dictionary_entry *table, const void *previous)
{
	return previous ? ((const struct dictionary_entry *)previous)->hh.next : table;
}

const struct stack *dictionary_next_stack(const struct dictionary *dictionary,
					  const struct stack *previous)
{
	return next(dictionary->stacks, previous);
}

const struct members *dictionary_next_members(const struct dictionary *dictionary,
					      const struct members *previous)
{
	return next(dictionary->members, previous);
}

int dictionary_add_all(struct dictionary *dictionary, const struct dictionary *other)
{
	const struct members *members = NULL;
	const struct stack *stack = NULL;

	while ((stack = dictionary_next_stack(other, stack)))
		if (!dictionary_stack(dictionary, stack->id) &&
		    !dictionary_add_stack(dictionary, stack))
			return -ENOMEM;
	while ((members = dictionary_next_members(other, members)))
		if (!dictionary_add_members(dictionary, members))
			return -ENOMEM;
	return 0;
}
