/* SPDX-License-Identifier: MIT */
/*
 * Plain data from a pickle or from JSON.
 *
 * A pickle can share a value, or nest one in itself, so never walk these to an open depth. Every
 * accessor takes NULL, or a value of the wrong kind, and gives an empty answer.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum value_kind {
	VALUE_OTHER,   /* none, or a number that is not whole or does not fit */
	VALUE_INTEGER, /* truth values too */
	VALUE_TEXT,
	VALUE_LIST, /* tuples too */
	VALUE_MAP,  /* its items are keys and values in turn */
};

struct value {
	union {
		int64_t integer;
		const char *text; /* not terminated */
		struct value **items;
	};
	uint32_t count; /* of bytes or items */
	uint8_t kind;	/* enum value_kind */
};

/** Parse JSON into @arena. Return: 0, -EBADMSG or -ENOMEM. */
int value_from_json(const char *text, struct arena *arena, struct error *err, struct value **ret);

/** Add to a list or a map. Return: 0 or -ENOMEM. */
int value_append(struct value *container, struct arena *arena, struct value *item);

/** The value for @key in a map that has few keys, as a record does. */
const struct value *value_field(const struct value *map, const char *key);

/** The number of items in a list, or of pairs in a map, if @value is of that @kind. */
uint32_t value_count(const struct value *value, enum value_kind kind);
const struct value *value_item(const struct value *list, uint32_t index);

/** The value of the pair at @index of a map. */
const struct value *value_pair(const struct value *map, size_t index, const struct value **ret_key);

/** True if @value is an integer, or text that spells one. */
bool value_integer(const struct value *value, int64_t *ret);

bool value_is_text(const struct value *value, const char *text);

/** A terminated copy of up to @limit bytes of text, or an integer spelt out, or "". */
const char *value_text(const struct value *value, struct arena *arena, size_t limit);
