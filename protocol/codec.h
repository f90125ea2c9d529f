/* SPDX-License-Identifier: MIT */
/*
 * Structs to and from msgpack, driven by a table of their fields.
 *
 * A struct is a map from small numbers to values. Zero and empty values are left out, and keys
 * that the table lacks are skipped, so a field can be added without a new format version. Keys are
 * numbered by hand and never reused.
 *
 * Text that has been decoded or copied is never NULL and has been through text_escape(). This is
 * the one place where a job's text becomes safe to print.
 */
#pragma once

#include <msgpack.h>

#include "base/arena.h"
#include "base/error.h"
#include "protocol/codec_table.h"

#define CODEC_KEY_MAX 63
#define CODEC_TEXT_MAX 16384	    /* bytes of one string; longer ones are cut */
#define CODEC_OBJECTS_MAX (8 << 20) /* in one encoded value; one with more is refused */

/* In these, @owner is a struct's tag: CODEC_UINT(1, thread, tid). */
#define CODEC_MEMBER(owner, member) (((struct owner *)0)->member)
#define CODEC_FIELD(number, what, owner, member, ...)                        \
	{                                                                    \
		.key = (number), .kind = CODEC_KIND_##what, .name = #member, \
		.offset = offsetof(struct owner, member), __VA_ARGS__        \
	}
#define CODEC_SCALAR(key, kind, owner, member, ...)                                        \
	CODEC_FIELD(key, kind, owner, member, .size = sizeof(CODEC_MEMBER(owner, member)), \
		    __VA_ARGS__)

#define CODEC_BOOL(key, owner, member) CODEC_SCALAR(key, BOOL, owner, member, )
#define CODEC_UINT(key, owner, member) CODEC_SCALAR(key, UINT, owner, member, )
#define CODEC_INT(key, owner, member) CODEC_SCALAR(key, INT, owner, member, )
#define CODEC_DOUBLE(key, owner, member) CODEC_SCALAR(key, DOUBLE, owner, member, )
#define CODEC_ENUM(key, owner, member, last) CODEC_SCALAR(key, ENUM, owner, member, .limit = (last))
#define CODEC_TEXT(key, owner, member) CODEC_FIELD(key, TEXT, owner, member, )
#define CODEC_STRUCT(key, owner, member, inner) \
	CODEC_FIELD(key, STRUCT, owner, member, .type = &(inner))
#define CODEC_POINTER(key, owner, member, inner) \
	CODEC_FIELD(key, POINTER, owner, member, .type = &(inner))
#define CODEC_ARRAY(key, owner, member, count, inner, most)                       \
	CODEC_FIELD(key, ARRAY, owner, member, .type = &(inner), .limit = (most), \
		    .count_offset = offsetof(struct owner, count))
#define CODEC_NUMBERS(key, owner, member, count, most)                                         \
	CODEC_FIELD(key, NUMBERS, owner, member, .size = sizeof(*CODEC_MEMBER(owner, member)), \
		    .limit = (most), .count_offset = offsetof(struct owner, count))

/** The initialiser of a struct codec_type. */
#define CODEC_TYPE(owner, ...)                                                       \
	{                                                                            \
		.name = #owner, .size = sizeof(struct owner),                        \
		.fields = (const struct codec_field[]){ __VA_ARGS__ },               \
		.field_count = sizeof((const struct codec_field[]){ __VA_ARGS__ }) / \
			       sizeof(struct codec_field),                           \
	}

/** Append @value to @out. Arrays are cut at their limits. Return: 0 or -ENOMEM. */
int codec_encode(const struct codec_type *type, const void *value, msgpack_sbuffer *out);

/**
 * Decode exactly @size untrusted bytes into @ret. What it points to is allocated in @arena.
 *
 * Return: 0, -EBADMSG, or -ENOMEM if the arena is full.
 */
int codec_decode(const struct codec_type *type, const void *bytes, size_t size, struct arena *arena,
		 struct error *err, void *ret);

/** As codec_decode(), but the arrays of the outermost struct go to @outer, and the rest to @arena.
 */
int codec_decode_apart(const struct codec_type *type, const void *bytes, size_t size,
		       struct arena *outer, struct arena *arena, struct error *err, void *ret);

/** Copy the fields in the table, and all that they point to. Return: 0 or -ENOMEM. */
int codec_copy(const struct codec_type *type, const void *value, struct arena *arena, void *ret);

/** Compare the fields in the table. NULL text equals "". */
bool codec_equal(const struct codec_type *type, const void *a, const void *b);
