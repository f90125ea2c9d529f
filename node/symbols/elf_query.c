// SPDX-License-Identifier: MIT
#include "node/symbols/elf_query.h"

#include "base/array.h"
#include "node/symbols/cfi.h"
#include "node/symbols/lines.h"
#include "node/symbols/members.h"
#include "node/symbols/prologue.h"
#include "node/symbols/returns.h"
#include "node/symbols/symtab.h"

#define SIGNAL_FRAME "<signal>"

/* clang-format off */
const struct codec_type elf_query_codec = CODEC_TYPE(elf_query,
	CODEC_ENUM(1, elf_query, kind, ELF_QUERY_VARIABLE),
	CODEC_UINT(2, elf_query, image),
	CODEC_TEXT(3, elf_query, name),
	CODEC_NUMBERS(4, elf_query, addresses, address_count, ELF_QUERY_ADDRESSES_MAX),
	CODEC_BOOL(5, elf_query, skip_dwarf));

static const struct codec_type segment_codec = CODEC_TYPE(image_segment,
	CODEC_UINT(1, image_segment, offset),
	CODEC_UINT(2, image_segment, size),
	CODEC_UINT(3, image_segment, address));

static const struct codec_type usdt_codec = CODEC_TYPE(usdt_note,
	CODEC_UINT(1, usdt_note, address),
	CODEC_UINT(2, usdt_note, semaphore),
	CODEC_TEXT(3, usdt_note, arguments));

const struct codec_type elf_answer_codec = CODEC_TYPE(elf_answer,
	CODEC_INT(1, elf_answer, code),
	CODEC_UINT(2, elf_answer, image),
	CODEC_TEXT(3, elf_answer, build_id),
	CODEC_TEXT(4, elf_answer, debug_link),
	CODEC_ARRAY(5, elf_answer, segments, segment_count, segment_codec, IMAGE_SEGMENTS_MAX),
	CODEC_UINT(6, elf_answer, address),
	CODEC_UINT(7, elf_answer, size),
	CODEC_NUMBERS(8, elf_answer, rule, rule_size, sizeof(struct unwind_rule)),
	CODEC_STRUCT(9, elf_answer, described, stack_codec),
	CODEC_STRUCT(10, elf_answer, usdt, usdt_codec),
	CODEC_NUMBERS(11, elf_answer, returns, return_count, RETURNS_MAX));
/* clang-format on */

static int answer_open(struct elf_query_images *images, const struct elf_query *query, int fd,
		       struct arena *arena, struct elf_answer *ret)
{
	struct image *image;

	ret->segments = arena_new(arena, struct image_segment, IMAGE_SEGMENTS_MAX);
	if (!ret->segments || images->count == ELF_QUERY_IMAGES_MAX ||
	    array_reserve(images->items, images->capacity, images->count + 1))
		return -ENOMEM;

	int result = image_create(fd, &image);

	if (result)
		return result;
	image->skip_dwarf = query->skip_dwarf;
	ret->image = images->count;
	images->items[images->count++] = image;
	ret->build_id = image_build_id(image, arena);
	ret->debug_link = image_debug_link(image);
	ret->segment_count = image_code_segments(image, ret->segments);
	return 0;
}

static int answer_symbol(struct image *image, const struct elf_query *query, struct elf_answer *ret)
{
	int type = query->kind == ELF_QUERY_FUNCTION ? STT_FUNC : STT_OBJECT;
	GElf_Shdr data;
	GElf_Sym symbol;
	/* Most objects of a C++ library are constants, which lie before .data and .bss. */
	bool has_start =
		query->kind == ELF_QUERY_VARIABLE && image_section(image->elf, ".data", &data);

	if (symtab_find(image, query->name, type, has_start ? data.sh_addr : 0, &symbol))
		return -ENOENT;
	ret->address = symbol.st_value;
	ret->size = symbol.st_size;
	return 0;
}

static int answer_section(const struct image *image, const char *name, struct elf_answer *ret)
{
	GElf_Shdr header;

	if (!image_section(image->elf, name, &header) || !(header.sh_flags & SHF_ALLOC))
		return -ENOENT;
	ret->address = header.sh_addr;
	ret->size = header.sh_size;
	return 0;
}

static int answer_rule(struct image *image, const struct elf_query *query, struct arena *arena,
		       struct elf_answer *ret)
{
	struct unwind_rule *rule = arena_new(arena, struct unwind_rule, 1);

	if (!rule || query->address_count != 1)
		return rule ? -EINVAL : -ENOMEM;
	ret->rule = (uint8_t *)rule;
	ret->rule_size = sizeof(*rule);
	return cfi_find_rule(image, query->addresses[0], rule);
}

static int answer_describe(struct image *image, const struct elf_query *query, struct arena *arena,
			   struct stack *ret)
{
	const char **names = symtab_name_all(image, query->addresses, query->address_count, arena);
	const struct line_site *sites =
		lines_locate(image, query->addresses, query->address_count, arena);

	if (!names || !sites)
		return -ENOMEM;
	for (uint32_t i = 0; i < query->address_count; i++) {
		struct frame frames[LINES_FRAMES_MAX];
		uint64_t address = query->addresses[i];
		const char *name = cfi_is_signal_return(image, address) ? SIGNAL_FRAME : names[i];
		uint32_t count = lines_describe(image, &sites[i], name, arena, frames);

		for_each_item(frame, frames, count)
			if (!arena_push(arena, ret->frames, ret->frame_count, *frame))
				return -ENOMEM;
	}
	return 0;
}

static int answer_returns(struct image *image, const struct elf_query *query, struct arena *arena,
			  struct elf_answer *ret)
{
	ret->returns = arena_new(arena, uint64_t, RETURNS_MAX);
	if (!ret->returns || query->address_count != 2)
		return ret->returns ? -EINVAL : -ENOMEM;
	ret->return_count =
		returns_find(image, query->addresses[0], query->addresses[1], ret->returns);
	return 0;
}

static int answer_about(struct image *image, const struct elf_query *query, int fd,
			struct arena *arena, struct elf_answer *ret)
{
	switch (query->kind) {
	case ELF_QUERY_DEBUG_FILE:
		return image_add_debug_file(image, fd);
	case ELF_QUERY_OBJECT:
	case ELF_QUERY_VARIABLE:
	case ELF_QUERY_FUNCTION:
		return answer_symbol(image, query, ret);
	case ELF_QUERY_SECTION:
		return answer_section(image, query->name, ret);
	case ELF_QUERY_MEMBER:
		return members_find(image, query->name, &ret->address, &ret->size);
	case ELF_QUERY_USDT:
		return notes_find_usdt(image, query->name,
				       query->address_count ? *query->addresses : 0, &ret->usdt);
	case ELF_QUERY_RETURNS:
		return answer_returns(image, query, arena, ret);
	case ELF_QUERY_RULE:
		return answer_rule(image, query, arena, ret);
	case ELF_QUERY_DESCRIBE:
		return answer_describe(image, query, arena, &ret->described);
	case ELF_QUERY_FRAME:
		return query->address_count == 1 ? prologue_measure(image, query->addresses[0],
								    &ret->address, &ret->size)
						 : -EINVAL;
	default:
		return -EINVAL;
	}
}

/* Such a pass touches 100 MB of libtorch, which a watching agent would then hold for good. */
static bool reads_whole_tables(const struct elf_query *query)
{
	return query->kind == ELF_QUERY_OBJECT || query->kind == ELF_QUERY_FUNCTION ||
	       query->kind == ELF_QUERY_VARIABLE || query->kind == ELF_QUERY_DESCRIBE ||
	       query->kind == ELF_QUERY_MEMBER;
}

void elf_query_answer(struct elf_query_images *images, const struct elf_query *query, int fd,
		      struct arena *arena, struct elf_answer *ret)
{
	*ret = (struct elf_answer){ .code = -EINVAL };
	if (query->kind == ELF_QUERY_OPEN) {
		ret->code = answer_open(images, query, fd, arena, ret);
	} else if (query->image < images->count) {
		ret->code = answer_about(images->items[query->image], query, fd, arena, ret);
		if (reads_whole_tables(query))
			image_release_pages(images->items[query->image]);
	}
}

void elf_query_images_deinit(struct elf_query_images *images)
{
	for_each_item(image, images->items, images->count)
		image_destroy(*image);
	free(images->items);
	*images = (struct elf_query_images){ 0 };
}
