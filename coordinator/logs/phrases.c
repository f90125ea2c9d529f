// SPDX-License-Identifier: MIT
#include "coordinator/logs/phrases.h"

#include <assert.h>

#include "base/text.h"

#define PIECE_BYTES 4
#define STRIDE (PHRASE_LENGTH_MIN - PIECE_BYTES + 1)

static uint32_t slot_of(const char *piece)
{
	uint32_t word;

	memcpy(&word, piece, sizeof(word));
	return word * 0x9e3779b1 >> 18;
}

_Static_assert(PHRASE_SLOTS == 1 << (32 - 18), "slot_of() gives so many bits");

uint64_t phrases_add(struct phrases *phrases, const char *text)
{
	assert(phrases->count < PHRASES_MAX && strlen(text) >= PHRASE_LENGTH_MIN);

	uint64_t bit = 1ULL << phrases->count;

	phrases->texts[phrases->count++] = text;
	for (size_t i = 0; i < STRIDE; i++) {
		phrases->by_slot[slot_of(text + i)] |= bit;
		phrases->is_used[slot_of(text + i)] = 1;
	}
	return bit;
}

static uint64_t confirm(const struct phrases *phrases, const char *line, size_t at)
{
	uint64_t found = 0;

	for (uint64_t left = phrases->by_slot[slot_of(line + at)]; left; left &= left - 1) {
		const char *text = phrases->texts[__builtin_ctzll(left)];

		for (size_t back = 0; back < STRIDE && back <= at; back++)
			if (line[at - back] == *text && text_starts_with(line + at - back, text))
				found |= left & -left;
	}
	return found;
}

uint64_t phrases_find(const struct phrases *phrases, const char *line, size_t length)
{
	uint64_t found = 0;

	for (size_t at = STRIDE - 1; at + PIECE_BYTES <= length; at += STRIDE)
		if (phrases->is_used[slot_of(line + at)])
			found |= confirm(phrases, line, at);
	return found;
}
