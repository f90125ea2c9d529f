/* SPDX-License-Identifier: MIT */
/* The questions that are put to ELF files, and the code that answers them. */
#pragma once

#include "node/symbols/image.h"
#include "node/symbols/notes.h"
#include "protocol/stack.h"

#define ELF_QUERY_ADDRESSES_MAX 512 /* so that their inlined frames fit one stack */
#define ELF_QUERY_IMAGES_MAX 4096

enum elf_query_kind {
	ELF_QUERY_NONE = 0,
	ELF_QUERY_OPEN = 1,	  /* the descriptor -> image, build_id, debug_link, segments */
	ELF_QUERY_DEBUG_FILE = 2, /* the descriptor */
	ELF_QUERY_OBJECT = 3,	  /* name -> address, size */
	ELF_QUERY_FUNCTION = 4,	  /* name -> address, size */
	ELF_QUERY_SECTION = 5,	  /* name -> address, size */
	ELF_QUERY_RULE = 6,	  /* one address -> rule */
	ELF_QUERY_DESCRIBE = 7,	  /* sorted addresses -> frames, in the same order */
	ELF_QUERY_FRAME = 8,	  /* one address -> its function's address, its frame's size */
	ELF_QUERY_MEMBER = 9,	  /* "struct.member" -> its offset as address, size */
	ELF_QUERY_USDT = 10,	  /* "provider:probe", and which site as the one address -> usdt */
	ELF_QUERY_RETURNS = 11,	  /* a function's address and size -> returns */
	ELF_QUERY_VARIABLE = 12,  /* name -> address, size */
};

struct elf_query {
	const char *name;
	uint64_t *addresses;
	uint32_t address_count;
	uint32_t image;
	uint8_t kind; /* enum query_kind */
	bool skip_dwarf;
};

struct elf_answer {
	int32_t code; /* 0 or a negative errno */
	uint32_t image;
	const char *build_id;
	const char *debug_link;
	struct image_segment *segments;
	uint32_t segment_count;
	uint64_t address;
	uint64_t size;
	uint8_t *rule; /* a struct unwind_rule */
	uint32_t rule_size;
	struct stack described;
	struct usdt_note usdt;
	uint64_t *returns;
	uint32_t return_count;
};

/** The files that have been opened. Start with zeros. */
struct elf_query_images {
	struct image **items;
	size_t count;
	size_t capacity;
};

extern const struct codec_type elf_query_codec;
extern const struct codec_type elf_answer_codec;

/** Answer @query, with @fd if it takes a descriptor. @ret points into @arena and @images. */
void elf_query_answer(struct elf_query_images *images, const struct elf_query *query, int fd,
		      struct arena *arena, struct elf_answer *ret);

void elf_query_images_deinit(struct elf_query_images *images);
