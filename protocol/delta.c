// SPDX-License-Identifier: MIT
#include "protocol/delta.h"

#include <assert.h>
#include <xxhash.h>

#include "base/text.h"
#include "protocol/codec_field.h"

#define VARINT_BYTES_MAX 10
#define FORM_BITS 2
#define BUFFER_BYTES_MIN 4096
/* A larger difference is between hashes, which compress better as they are. */
#define DIFFERENCE_MAX (1ULL << 56)

/* What follows a field's key. */
enum form {
	FORM_NUMBER = 0,
	FORM_DIFFERENCE = 1,
	FORM_BYTES = 2,
};

/* Stands for a base that there is not. */
static const uint64_t zeros[128];

static uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}

static uint64_t load_number(const struct codec_field *field, const char *numbers, uint32_t index)
{
	uint64_t number = 0;

	if (field->size == sizeof(uint32_t))
		memcpy(&number, numbers + index * sizeof(uint32_t), sizeof(uint32_t));
	else
		memcpy(&number, numbers + (size_t)index * field->size, field->size);
	return number;
}

/* The elements of a list, with those of the base's. */
struct lists {
	const char *own, *base;
	uint32_t count, base_count;
};

/* An element goes by the base's at its place or, past the end of those, by the one before it. */
static const void *element_base(const struct codec_field *field, const struct lists *lists,
				uint32_t index)
{
	if (index < lists->base_count)
		return lists->base + index * element_size(field);
	return index ? lists->own + (index - 1) * element_size(field) : NULL;
}

static uint64_t number_base(const struct codec_field *field, const struct lists *lists,
			    uint32_t index)
{
	return load_number(field, element_base(field, lists, index) ?: zeros, 0);
}

static bool grow(struct delta_writer *writer, size_t size)
{
	msgpack_sbuffer *bytes = &writer->bytes;
	size_t room = MAX(2 * (bytes->size + size), BUFFER_BYTES_MIN);
	char *data = realloc(bytes->data, room);

	writer->failed |= !data;
	if (data)
		*bytes = (msgpack_sbuffer){ .size = bytes->size, .data = data, .alloc = room };
	return data;
}

static inline bool reserve(struct delta_writer *writer, size_t size)
{
	return writer->bytes.alloc - writer->bytes.size >= size || grow(writer, size);
}

static size_t write_varint(char *to, uint64_t number)
{
	size_t size = 0;

	for (; number >= 0x80; number >>= 7)
		to[size++] = (char)(number | 0x80);
	to[size] = (char)number;
	return size + 1;
}

void delta_put_number(struct delta_writer *writer, uint64_t number)
{
	if (reserve(writer, VARINT_BYTES_MAX))
		writer->bytes.size += write_varint(writer->bytes.data + writer->bytes.size, number);
}

static void put_key(struct delta_writer *writer, const struct codec_field *field, enum form form)
{
	if (reserve(writer, 1))
		writer->bytes.data[writer->bytes.size++] = (char)(field->key << FORM_BITS | form);
}

/* Leave a byte for the size of what follows. Return: where that begins. */
static size_t begin_sized(struct delta_writer *writer)
{
	delta_put_number(writer, 0);
	return writer->bytes.size;
}

static void end_sized(struct delta_writer *writer, size_t start)
{
	char head[VARINT_BYTES_MAX];
	size_t size = writer->bytes.size - start, more = write_varint(head, size) - 1;

	if (!size || !reserve(writer, more) || writer->failed)
		return;
	if (more)
		memmove(writer->bytes.data + start + more, writer->bytes.data + start, size);
	memcpy(writer->bytes.data + start - 1, head, more + 1);
	writer->bytes.size += more;
}

static bool put_struct(struct delta_writer *writer, const struct codec_type *type,
		       const void *value, const void *base);

static void put_scalar(struct delta_writer *writer, const struct codec_field *field, uint64_t bits,
		       uint64_t base_bits)
{
	uint64_t difference = zigzag(bits - base_bits);
	bool is_near = (field->kind == CODEC_KIND_UINT || field->kind == CODEC_KIND_INT) &&
		       difference < MIN(bits, DIFFERENCE_MAX);

	put_key(writer, field, is_near ? FORM_DIFFERENCE : FORM_NUMBER);
	delta_put_number(writer, is_near ? difference : bits);
}

static void put_text(struct delta_writer *writer, const struct codec_field *field, const char *text,
		     const char *base_text)
{
	if (text == base_text || text_equal(text, base_text))
		return;

	size_t length = strnlen(text, CODEC_TEXT_MAX);

	put_key(writer, field, FORM_BYTES);
	delta_put_number(writer, length);
	if (!reserve(writer, length))
		return;
	memcpy(writer->bytes.data + writer->bytes.size, text, length);
	writer->bytes.size += length;
}

static void put_list(struct delta_writer *writer, const struct codec_field *field,
		     const void *value, const void *base)
{
	const struct lists lists = { load_pointer(field, value), load_pointer(field, base),
				     load_count(field, value), load_count(field, base) };
	bool differs = lists.count != lists.base_count;
	size_t before = writer->bytes.size;

	if (!differs && (!lists.count || lists.own == lists.base))
		return;
	put_key(writer, field, FORM_BYTES);

	size_t start = begin_sized(writer);

	delta_put_number(writer, lists.count);
	for (uint32_t i = 0; field->type && i < lists.count; i++)
		differs |= put_struct(writer, field->type, lists.own + i * field->type->size,
				      element_base(field, &lists, i));
	for (uint32_t i = 0; !field->type && i < lists.count; i++) {
		uint64_t difference =
			load_number(field, lists.own, i) - number_base(field, &lists, i);

		delta_put_number(writer, zigzag(difference));
		differs |= difference != 0;
	}
	end_sized(writer, start);
	if (!differs)
		writer->bytes.size = before;
}

/* Return: true if they differ. */
static bool put_struct(struct delta_writer *writer, const struct codec_type *type,
		       const void *value, const void *base)
{
	size_t start = begin_sized(writer);

	assert(type->size <= sizeof(zeros));
	base = base ?: zeros;
	if (!memcmp(value, base, type->size))
		return false;
	for_each_item(field, type->fields, type->field_count) {
		size_t before = writer->bytes.size;

		switch (field->kind) {
		case CODEC_KIND_TEXT:
			put_text(writer, field, load_text(field, value), load_text(field, base));
			break;
		case CODEC_KIND_STRUCT:
			put_key(writer, field, FORM_BYTES);
			if (!put_struct(writer, field->type, member(value, field->offset),
					member(base, field->offset)))
				writer->bytes.size = before;
			break;
		case CODEC_KIND_POINTER:
		case CODEC_KIND_ARRAY:
		case CODEC_KIND_NUMBERS:
			put_list(writer, field, value, base);
			break;
		default:
			if (load_bits(field, value) != load_bits(field, base))
				put_scalar(writer, field, load_bits(field, value),
					   load_bits(field, base));
		}
	}
	end_sized(writer, start);
	return writer->bytes.size > start;
}

void delta_put(struct delta_writer *writer, const struct codec_type *type, const void *value,
	       const void *base)
{
	put_struct(writer, type, value, base);
}

struct delta_decoder {
	struct arena *arena;
	struct delta_cache *cache;
};

/* What follows a size. If that is not all there, both readers have failed. */
static inline struct reader take_sized(struct reader *reader)
{
	uint64_t size = reader_varint(reader);
	const uint8_t *bytes = reader_take(reader, size);

	return (struct reader){ .bytes = bytes, .size = bytes ? size : 0, .failed = !bytes };
}

static bool take_fields(const struct delta_decoder *decoder, struct reader *reader,
			const struct codec_type *type, void *value);

static bool take_struct(const struct delta_decoder *decoder, struct reader *reader,
			const struct codec_type *type, const void *base, void *ret)
{
	if (base)
		memcpy(ret, base, type->size);
	else
		clear(type, ret);

	struct reader inner = take_sized(reader);

	return take_fields(decoder, &inner, type, ret);
}

static bool take_elements(const struct delta_decoder *decoder, struct reader *reader,
			  const struct codec_field *field, const struct lists *lists, char *ret)
{
	for (uint32_t i = 0; field->type && i < lists->count; i++) {
		if (!take_struct(decoder, reader, field->type, element_base(field, lists, i),
				 ret + i * field->type->size))
			return false;
	}
	for (uint32_t i = 0; !field->type && i < lists->count; i++) {
		uint64_t number = number_base(field, lists, i) + unzigzag(reader_varint(reader));

		memcpy(ret + (size_t)i * field->size, &number, field->size);
	}
	return !reader->failed && !reader_left(reader);
}

static uint64_t key_of(const struct reader *reader, const struct codec_field *field,
		       const struct lists *lists)
{
	const uint64_t context[] = { (uintptr_t)field, (uintptr_t)lists->base, lists->base_count };

	/* A peer does not know these addresses, so it cannot aim at the key of another's list. */
	return XXH3_64bits_withSeed(reader->bytes, reader->size,
				    XXH3_64bits(context, sizeof(context)))
		       ?: 1;
}

/* @value has the list of its base, and gets its own. */
static bool take_list(const struct delta_decoder *decoder, struct reader *reader,
		      const struct codec_field *field, void *value)
{
	struct lists lists = { .base = load_pointer(field, value),
			       .base_count = load_count(field, value) };
	uint64_t count = reader_varint(reader);

	if (reader->failed || count > reader_left(reader) ||
	    count > (field->kind == CODEC_KIND_POINTER ? 1 : field->limit))
		return false;

	uint64_t key = decoder->cache && count ? key_of(reader, field, &lists) : 0;
	struct delta_recent *recent =
		key ? &decoder->cache->recent[key % DELTA_RECENT_COUNT] : NULL;

	/* The count is compared apart, so that even two keys that collide overrun nothing. */
	if (recent && recent->key == key && recent->field == field && recent->count == count) {
		store_pointer(field, value, recent->elements);
		if (field->kind != CODEC_KIND_POINTER)
			*(uint32_t *)member(value, field->count_offset) = count;
		return true;
	}

	char *elements = store_elements(field, value, count, decoder->arena);

	lists.own = elements;
	lists.count = count;
	if (!elements || !take_elements(decoder, reader, field, &lists, elements))
		return false;
	if (recent)
		*recent = (struct delta_recent){ key, field, elements, count };
	return true;
}

static bool take_bytes(const struct delta_decoder *decoder, struct reader *reader,
		       const struct codec_field *field, void *value)
{
	switch (field->kind) {
	case CODEC_KIND_TEXT:
		if (reader->failed || reader->size > CODEC_TEXT_MAX)
			return false;
		store_pointer(
			field, value,
			arena_text(decoder->arena, (const char *)reader->bytes, reader->size));
		return !decoder->arena->failed;
	case CODEC_KIND_STRUCT:
		return take_fields(decoder, reader, field->type, member(value, field->offset));
	case CODEC_KIND_POINTER:
	case CODEC_KIND_ARRAY:
	case CODEC_KIND_NUMBERS:
		return take_list(decoder, reader, field, value);
	default:
		return false;
	}
}

static bool take_scalar(const struct codec_field *field, enum form form, uint64_t bits, void *value)
{
	if (form == FORM_DIFFERENCE && field->kind < CODEC_KIND_TEXT)
		bits = load_bits(field, value) + unzigzag(bits);
	if (field->kind == CODEC_KIND_ENUM && bits > field->limit)
		bits = 0;
	if (field->kind >= CODEC_KIND_TEXT || (field->size < 8 && bits >> 8 * field->size) ||
	    (field->kind == CODEC_KIND_BOOL && bits > 1))
		return false;
	store_bits(field, value, bits);
	return true;
}

/* @value is a copy of its base. */
static bool take_fields(const struct delta_decoder *decoder, struct reader *reader,
			const struct codec_type *type, void *value)
{
	while (reader_left(reader) && !reader->failed) {
		uint8_t head = reader_le(reader, 1);
		const struct codec_field *field = find_field(type, head >> FORM_BITS);
		enum form form = head & ((1 << FORM_BITS) - 1);

		if (form == FORM_BYTES) {
			struct reader inner = take_sized(reader);

			if (field && !take_bytes(decoder, &inner, field, value))
				return false;
			continue;
		}

		uint64_t bits = reader_varint(reader);

		if (form > FORM_BYTES || (field && !take_scalar(field, form, bits, value)))
			return false;
	}
	return !reader->failed;
}

int delta_take(struct reader *reader, const struct codec_type *type, const void *base,
	       struct arena *arena, struct delta_cache *cache, void *ret)
{
	if (take_struct(&(struct delta_decoder){ arena, cache }, reader, type, base, ret))
		return 0;
	return arena->failed ? -ENOMEM : -EBADMSG;
}
