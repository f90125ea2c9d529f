/* SPDX-License-Identifier: MIT */
/*
 * Structs as their differences from others of their type, driven by the tables of codec.h.
 *
 * The ranks of a large job say nearly the same. What a value has in common with its base takes no
 * bytes, no time to decode and no memory, since the decoded value points into the base. Decoded
 * values must therefore not be changed.
 *
 * A struct is a varint for its size, and then the fields that differ. A field is one byte, its key
 * times 4 plus its form, and then: for form 0 the value as a varint; for 1 its difference from the
 * base's, in zigzag; for 2 a size and that many bytes of text, of a struct's fields or of a list.
 * A list is a count, and then its structs, or its numbers as differences. An element's base is the
 * base's element at the same place or, past those, the element before it. A pointer is a list of
 * at most one.
 */
#pragma once

#include "base/reader.h"
#include "protocol/codec.h"

#define DELTA_RECENT_COUNT 4096

/** Parts that were decoded lately, so that equal bytes on an equal base are decoded once. */
struct delta_cache {
	struct delta_recent {
		uint64_t key;
		const struct codec_field *field;
		void *elements;
		uint32_t count;
	} recent[DELTA_RECENT_COUNT];
};

struct delta_writer {
	msgpack_sbuffer bytes;
	bool failed; /* for lack of memory */
};

static inline void delta_writer_deinit(struct delta_writer *writer)
{
	msgpack_sbuffer_destroy(&writer->bytes);
	*writer = (struct delta_writer){ 0 };
}

/** Append a number that reader_varint() reads. */
void delta_put_number(struct delta_writer *writer, uint64_t number);

/** Append @value as it differs from @base, or for NULL from an empty value. */
void delta_put(struct delta_writer *writer, const struct codec_type *type, const void *value,
	       const void *base);

/**
 * Take one value from untrusted bytes. @ret, which is not @base, points into @base and @arena.
 *
 * @cache may be NULL. Otherwise it starts zeroed, and all its calls have one arena, which holds all
 * that their bases point to.
 * Return: 0, -EBADMSG, or -ENOMEM if the arena is full.
 */
int delta_take(struct reader *reader, const struct codec_type *type, const void *base,
	       struct arena *arena, struct delta_cache *cache, void *ret);
