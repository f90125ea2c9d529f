// SPDX-License-Identifier: MIT
#include "protocol/codec.h"

#include <assert.h>

#include "base/text.h"
#include "protocol/codec_field.h"
#include "protocol/msgpack_check.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

static bool is_empty(const struct codec_field *field, const void *value)
{
	switch (field->kind) {
	case CODEC_KIND_TEXT:
		return !*load_text(field, value);
	case CODEC_KIND_STRUCT:
		for_each_item(inner, field->type->fields, field->type->field_count) {
			if (!is_empty(inner, member(value, field->offset)))
				return false;
		}
		return true;
	case CODEC_KIND_POINTER:
	case CODEC_KIND_ARRAY:
	case CODEC_KIND_NUMBERS:
		return !load_count(field, value);
	default:
		return !load_bits(field, value);
	}
}

static int pack_struct(msgpack_packer *packer, const struct codec_type *type, const void *value);

static int pack_array(msgpack_packer *packer, const struct codec_field *field, const void *value)
{
	uint32_t count = load_count(field, value);
	const char *elements = load_pointer(field, value);
	int failed = msgpack_pack_array(packer, count);

	for (uint32_t i = 0; i < count && !failed; i++)
		failed = pack_struct(packer, field->type, elements + i * field->type->size);
	return failed;
}

static int pack_field(msgpack_packer *packer, const struct codec_field *field, const void *value)
{
	switch (field->kind) {
	case CODEC_KIND_BOOL:
		return msgpack_pack_true(packer);
	case CODEC_KIND_INT:
		return msgpack_pack_int64(packer,
					  sign_extend(load_bits(field, value), field->size));
	case CODEC_KIND_DOUBLE:
		return msgpack_pack_double(packer, *(double *)member(value, field->offset));
	case CODEC_KIND_TEXT:
		return msgpack_pack_str_with_body(packer, load_text(field, value),
						  strnlen(load_text(field, value), CODEC_TEXT_MAX));
	case CODEC_KIND_STRUCT:
		return pack_struct(packer, field->type, member(value, field->offset));
	case CODEC_KIND_POINTER:
		return pack_struct(packer, field->type, load_pointer(field, value));
	case CODEC_KIND_ARRAY:
		return pack_array(packer, field, value);
	case CODEC_KIND_NUMBERS:
		return msgpack_pack_bin_with_body(packer, load_pointer(field, value),
						  (size_t)load_count(field, value) * field->size);
	default:
		return msgpack_pack_uint64(packer, load_bits(field, value));
	}
}

static int pack_struct(msgpack_packer *packer, const struct codec_type *type, const void *value)
{
	const struct codec_field *present[CODEC_KEY_MAX + 1];
	uint32_t count = 0;
	uint64_t keys = 0;

	for_each_item(field, type->fields, type->field_count) {
		assert(!(keys >> field->key & 1)); /* no key is used twice */
		keys |= UINT64_C(1) << field->key;
		if (!is_empty(field, value))
			present[count++] = field;
	}

	int failed = msgpack_pack_map(packer, count);
	for (uint32_t i = 0; i < count && !failed; i++)
		failed = msgpack_pack_uint8(packer, present[i]->key) ||
			 pack_field(packer, present[i], value);
	return failed;
}

int codec_encode(const struct codec_type *type, const void *value, msgpack_sbuffer *out)
{
	msgpack_packer packer;

	msgpack_packer_init(&packer, out, msgpack_sbuffer_write);
	return pack_struct(&packer, type, value) ? -ENOMEM : 0;
}

struct decoder {
	struct arena *arena;
	struct arena *outer;
	const void *outermost;		   /* the struct whose arrays go to @outer */
	const struct codec_type *bad_type; /* the innermost field that was refused */
	const struct codec_field *bad_field;
};

static bool unpack_struct(struct decoder *decoder, const struct codec_type *type,
			  const msgpack_object *object, void *value);

static struct arena *arena_for(const struct decoder *decoder, const void *value)
{
	return value == decoder->outermost ? decoder->outer : decoder->arena;
}

static bool unpack_integer(const struct codec_field *field, const msgpack_object *object,
			   void *value)
{
	bool negative = object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
	uint64_t bits = object->via.u64;

	if (!negative && object->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
		return false;
	if (field->kind == CODEC_KIND_INT) {
		if (sign_extend(bits, field->size) != (int64_t)bits ||
		    negative != ((int64_t)bits < 0))
			return false;
	} else if (field->kind == CODEC_KIND_ENUM && !negative) {
		bits = bits > field->limit ? 0 : bits;
	} else if (negative || (field->size < 8 && bits >> 8 * field->size)) {
		return false;
	}
	store_bits(field, value, bits);
	return true;
}

static bool unpack_elements(struct decoder *decoder, const struct codec_field *field,
			    const msgpack_object *objects, uint32_t count, void *value)
{
	char *elements = store_elements(field, value, count, arena_for(decoder, value));

	for (uint32_t i = 0; elements && i < count; i++) {
		if (!unpack_struct(decoder, field->type, &objects[i],
				   elements + i * field->type->size))
			return false;
	}
	return elements != NULL;
}

static bool unpack_numbers(struct decoder *decoder, const struct codec_field *field,
			   const msgpack_object_bin *bin, void *value)
{
	if (bin->size % field->size || bin->size / field->size > field->limit)
		return false;

	char *elements =
		store_elements(field, value, bin->size / field->size, arena_for(decoder, value));
	if (elements && bin->size)
		memcpy(elements, bin->ptr, bin->size);
	return elements != NULL;
}

static bool unpack_field(struct decoder *decoder, const struct codec_field *field,
			 const msgpack_object *object, void *value)
{
	switch (field->kind) {
	case CODEC_KIND_BOOL:
		if (object->type != MSGPACK_OBJECT_BOOLEAN)
			return false;
		store_bits(field, value, object->via.boolean);
		return true;
	case CODEC_KIND_DOUBLE:
		if (object->type != MSGPACK_OBJECT_FLOAT64 &&
		    object->type != MSGPACK_OBJECT_FLOAT32)
			return false;
		*(double *)member(value, field->offset) = object->via.f64;
		return true;
	case CODEC_KIND_TEXT:
		if (object->type != MSGPACK_OBJECT_STR || object->via.str.size > CODEC_TEXT_MAX)
			return false;
		store_pointer(
			field, value,
			arena_text(decoder->arena, object->via.str.ptr, object->via.str.size));
		return !decoder->arena->failed;
	case CODEC_KIND_STRUCT:
		return unpack_struct(decoder, field->type, object, member(value, field->offset));
	case CODEC_KIND_POINTER:
		return unpack_elements(decoder, field, object, 1, value);
	case CODEC_KIND_ARRAY:
		return object->type == MSGPACK_OBJECT_ARRAY &&
		       object->via.array.size <= field->limit &&
		       unpack_elements(decoder, field, object->via.array.ptr,
				       object->via.array.size, value);
	case CODEC_KIND_NUMBERS:
		return object->type == MSGPACK_OBJECT_BIN &&
		       unpack_numbers(decoder, field, &object->via.bin, value);
	default:
		return unpack_integer(field, object, value);
	}
}

static bool unpack_struct(struct decoder *decoder, const struct codec_type *type,
			  const msgpack_object *object, void *value)
{
	uint64_t seen = 0;

	clear(type, value);
	if (object->type != MSGPACK_OBJECT_MAP)
		return false;
	for_each_item(pair, object->via.map.ptr, object->via.map.size) {
		const struct codec_field *field = pair->key.type == MSGPACK_OBJECT_POSITIVE_INTEGER
							  ? find_field(type, pair->key.via.u64)
							  : NULL;

		if (!field)
			continue;
		if (seen >> field->key & 1 || !unpack_field(decoder, field, &pair->val, value)) {
			if (!decoder->bad_field) {
				decoder->bad_type = type;
				decoder->bad_field = field;
			}
			return false;
		}
		seen |= UINT64_C(1) << field->key;
	}
	return true;
}

int codec_decode(const struct codec_type *type, const void *bytes, size_t size, struct arena *arena,
		 struct error *err, void *ret)
{
	return codec_decode_apart(type, bytes, size, arena, arena, err, ret);
}

int codec_decode_apart(const struct codec_type *type, const void *bytes, size_t size,
		       struct arena *outer, struct arena *arena, struct error *err, void *ret)
{
	_cleanup_(msgpack_unpacked_destroy) msgpack_unpacked unpacked = { 0 };
	struct decoder decoder = { .arena = arena, .outer = outer, .outermost = ret };
	size_t offset = 0;

	clear(type, ret);
	if (!msgpack_check(bytes, size, CODEC_OBJECTS_MAX) ||
	    msgpack_unpack_next(&unpacked, bytes, size, &offset) != MSGPACK_UNPACK_SUCCESS ||
	    offset != size)
		return error_say(err, -EBADMSG, "malformed msgpack in a %s", type->name);
	if (unpack_struct(&decoder, type, &unpacked.data, ret))
		return 0;
	if (arena->failed)
		return error_say(err, -ENOMEM, "a %s does not fit the limit of %zu MB", type->name,
				 arena->limit >> 20);
	if (!decoder.bad_field)
		return error_say(err, -EBADMSG, "a %s is not a map", type->name);
	return error_say(err, -EBADMSG, "field %s.%s is repeated, too large or of the wrong type",
			 decoder.bad_type->name, decoder.bad_field->name);
}

static void copy_elements(const struct codec_field *field, const void *value, struct arena *arena,
			  void *ret)
{
	uint32_t count = load_count(field, value);
	const char *from = load_pointer(field, value);
	char *to = count ? store_elements(field, ret, count, arena) : NULL;
	size_t size = element_size(field);

	if (to && !field->type)
		memcpy(to, from, count * size);
	for (uint32_t i = 0; to && field->type && i < count; i++)
		codec_copy(field->type, from + i * size, arena, to + i * size);
}

int codec_copy(const struct codec_type *type, const void *value, struct arena *arena, void *ret)
{
	memset(ret, 0, type->size);
	for_each_item(field, type->fields, type->field_count) {
		switch (field->kind) {
		case CODEC_KIND_TEXT:
			store_pointer(field, ret,
				      arena_text(arena, load_text(field, value),
						 strnlen(load_text(field, value), CODEC_TEXT_MAX)));
			break;
		case CODEC_KIND_STRUCT:
			codec_copy(field->type, member(value, field->offset), arena,
				   member(ret, field->offset));
			break;
		case CODEC_KIND_POINTER:
		case CODEC_KIND_ARRAY:
		case CODEC_KIND_NUMBERS:
			copy_elements(field, value, arena, ret);
			break;
		default:
			store_bits(field, ret, load_bits(field, value));
		}
	}
	return arena->failed ? -ENOMEM : 0;
}

static bool elements_equal(const struct codec_field *field, const void *a, const void *b)
{
	const char *left = load_pointer(field, a), *right = load_pointer(field, b);
	uint32_t count = load_count(field, a);
	size_t size = element_size(field);

	if (count != load_count(field, b))
		return false;
	if (!count || left == right)
		return true;
	if (!field->type)
		return memcmp(left, right, count * size) == 0;
	for (uint32_t i = 0; i < count; i++) {
		if (!codec_equal(field->type, left + i * size, right + i * size))
			return false;
	}
	return true;
}

static bool field_equal(const struct codec_field *field, const void *a, const void *b)
{
	switch (field->kind) {
	case CODEC_KIND_TEXT:
		return text_equal(load_text(field, a), load_text(field, b));
	case CODEC_KIND_STRUCT:
		return codec_equal(field->type, member(a, field->offset), member(b, field->offset));
	case CODEC_KIND_POINTER:
	case CODEC_KIND_ARRAY:
	case CODEC_KIND_NUMBERS:
		return elements_equal(field, a, b);
	default:
		return load_bits(field, a) == load_bits(field, b);
	}
}

bool codec_equal(const struct codec_type *type, const void *a, const void *b)
{
	for_each_item(field, type->fields, type->field_count) {
		if (!field_equal(field, a, b))
			return false;
	}
	return true;
}
