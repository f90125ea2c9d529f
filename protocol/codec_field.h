/* SPDX-License-Identifier: MIT */
/* Reading and writing one field of a struct by its row in a table, for codec.c and delta.c. */
#pragma once

#include <string.h>
#include <sys/param.h>

#include "base/arena.h"
#include "protocol/codec_table.h"

static inline void *member(const void *value, size_t offset)
{
	return (char *)value + offset;
}

static inline uint64_t load_bits(const struct codec_field *field, const void *value)
{
	const void *place = member(value, field->offset);
	uint64_t wide;
	uint32_t narrow;

	switch (field->size) {
	case 1:
		return *(const uint8_t *)place;
	case 2:
		return *(const uint16_t *)place;
	case 4:
		memcpy(&narrow, place, sizeof(narrow));
		return narrow;
	default:
		memcpy(&wide, place, sizeof(wide));
		return wide;
	}
}

static inline void store_bits(const struct codec_field *field, void *value, uint64_t bits)
{
	void *place = member(value, field->offset);

	if (field->size == sizeof(uint64_t))
		memcpy(place, &bits, sizeof(uint64_t));
	else if (field->size == sizeof(uint32_t))
		memcpy(place, &bits, sizeof(uint32_t));
	else
		memcpy(place, &bits, field->size);
}

static inline int64_t sign_extend(uint64_t bits, size_t size)
{
	unsigned spare = 64 - 8 * size;

	return (int64_t)(bits << spare) >> spare;
}

static inline void *load_pointer(const struct codec_field *field, const void *value)
{
	void *pointer;

	memcpy(&pointer, member(value, field->offset), sizeof(pointer));
	return pointer;
}

static inline void store_pointer(const struct codec_field *field, void *value, const void *pointer)
{
	memcpy(member(value, field->offset), &pointer, sizeof(pointer));
}

static inline const char *load_text(const struct codec_field *field, const void *value)
{
	return load_pointer(field, value) ?: "";
}

static inline uint32_t load_count(const struct codec_field *field, const void *value)
{
	if (field->kind == CODEC_KIND_POINTER)
		return load_pointer(field, value) != NULL;
	return MIN(*(uint32_t *)member(value, field->count_offset), field->limit);
}

static inline size_t element_size(const struct codec_field *field)
{
	return field->type ? field->type->size : field->size;
}

/* Give a POINTER, ARRAY or NUMBERS field @count new elements. */
static inline char *store_elements(const struct codec_field *field, void *value, uint32_t count,
				   struct arena *arena)
{
	char *elements = arena_alloc(arena, count, element_size(field));

	store_pointer(field, value, count ? elements : NULL);
	if (field->kind != CODEC_KIND_POINTER)
		*(uint32_t *)member(value, field->count_offset) = elements ? count : 0;
	return elements;
}

static inline void clear(const struct codec_type *type, void *value)
{
	memset(value, 0, type->size);
	for_each_item(field, type->fields, type->field_count) {
		if (field->kind == CODEC_KIND_TEXT)
			store_pointer(field, value, "");
		else if (field->kind == CODEC_KIND_STRUCT)
			clear(field->type, member(value, field->offset));
	}
}

static inline const struct codec_field *find_field(const struct codec_type *type, uint64_t key)
{
	/* Tables are mostly numbered 1, 2, 3. */
	if (key - 1 < type->field_count && type->fields[key - 1].key == key)
		return &type->fields[key - 1];
	for_each_item(field, type->fields, type->field_count) {
		if (field->key == key)
			return field;
	}
	return NULL;
}
