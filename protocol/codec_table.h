/* SPDX-License-Identifier: MIT */
/* The table of a struct's fields. codec.h has the macros that fill one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum codec_kind {
	CODEC_KIND_BOOL,
	CODEC_KIND_UINT,
	CODEC_KIND_INT,
	CODEC_KIND_ENUM, /* a value that this release does not know becomes 0 */
	CODEC_KIND_DOUBLE,
	CODEC_KIND_TEXT,    /* const char * */
	CODEC_KIND_STRUCT,  /* embedded */
	CODEC_KIND_POINTER, /* to a struct, or NULL */
	CODEC_KIND_ARRAY,   /* of structs, with a uint32_t count */
	CODEC_KIND_NUMBERS, /* unsigned, with a uint32_t count; packed little-endian as `bin` */
};

struct codec_field {
	uint8_t key;
	uint8_t kind; /* enum codec_kind */
	uint16_t offset;
	uint16_t size; /* of a scalar, or of one of NUMBERS */
	uint16_t count_offset;
	uint32_t limit; /* the most elements, or the last value of an enum */
	const struct codec_type *type;
	const char *name;
};

struct codec_type {
	const char *name;
	size_t size;
	const struct codec_field *fields;
	size_t field_count;
};
