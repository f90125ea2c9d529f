/* SPDX-License-Identifier: MIT */
/*
 * The bounded reader for bytes from outside: a file, a peer, a copy of a process's memory.
 *
 * Reading past the end gives zeros and sets @failed, so a parser can check once, at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader {
	const uint8_t *bytes;
	size_t size;
	size_t at;
	bool failed;
};

#define READER_INIT(data, length) \
	((struct reader){ .bytes = (const void *)(data), .size = (length) })

static inline size_t reader_left(const struct reader *reader)
{
	return reader->size - reader->at;
}

/** Step over @size bytes and return where they start, or NULL. */
static inline const void *reader_take(struct reader *reader, size_t size)
{
	if (reader->failed || size > reader_left(reader)) {
		reader->failed = true;
		return NULL;
	}
	reader->at += size;
	return reader->bytes + reader->at - size;
}

static inline void reader_seek(struct reader *reader, size_t offset)
{
	if (offset > reader->size)
		reader->failed = true;
	else
		reader->at = offset;
}

/** An unsigned little-endian number of up to 8 bytes. */
static inline uint64_t reader_le(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_take(reader, size);
	uint64_t value = 0;

	for (size_t i = size; bytes && i > 0; i--)
		value = value << 8 | bytes[i - 1];
	return value;
}

/** An unsigned big-endian number of up to 8 bytes. */
static inline uint64_t reader_be(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_take(reader, size);
	uint64_t value = 0;

	for (size_t i = 0; bytes && i < size; i++)
		value = value << 8 | bytes[i];
	return value;
}

/** An unsigned number of 7 bits to a byte, lowest first, as in LEB128. */
static inline uint64_t reader_varint(struct reader *reader)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && reader->at < reader->size; shift += 7) {
		uint8_t byte = reader->bytes[reader->at++];

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	reader->failed = true;
	return 0;
}

/** The little-endian number at @offset: a field of a copied struct. */
static inline uint64_t reader_le_at(struct reader *reader, size_t offset, size_t size)
{
	reader_seek(reader, offset);
	return reader_le(reader, size);
}
