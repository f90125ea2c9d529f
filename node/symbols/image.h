/* SPDX-License-Identifier: MIT */
/*
 * One ELF file, with its separate debug file. Addresses are ELF addresses.
 *
 * This is the code that parses a job's files, so only the parser (parser.h) calls it.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/arena.h"
#include "base/reader.h"

#define IMAGE_SEGMENTS_MAX 64

/** Some of the code of one compilation unit. */
struct unit_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Off unit;
};

struct image {
	Elf *elf;
	Elf *debug;	     /* the separate debug file, or NULL */
	Dwarf_CFI *eh_frame; /* or NULL */
	bool skip_dwarf;

	/* These are filled on first use. */
	bool tried_mini;
	bool tried_dwarf;
	bool listed_ranges;
	Elf *mini;		   /* see image_mini_debug_info() */
	void *mini_bytes;	   /* behind @mini */
	Dwarf *dwarf;		   /* see image_dwarf() */
	struct unit_range *ranges; /* listed by lines.c, where the DWARF has no index */
	size_t range_count;
};

/** An executable segment. */
struct image_segment {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

/** Map the file @fd, which the caller may then close. Return: 0, -ENOEXEC or -ENOMEM. */
int image_create(int fd, struct image **ret);
void image_destroy(struct image *image);
DEFINE_CLEANUP(struct image, image_destroy)

/** Unmap the pages that have been read. Pointers into them stay good: they come back on use. */
void image_release_pages(const struct image *image);

/** Take @fd as the debug file. Return: 0, or -ENOEXEC if it belongs to another build. */
int image_add_debug_file(struct image *image, int fd);

/** Unpack .gnu_debugdata, once. Return: its ELF file, or NULL. */
Elf *image_mini_debug_info(struct image *image);

/** Open the DWARF of the debug file, or else of the file itself, once. Return: it, or NULL. */
Dwarf *image_dwarf(struct image *image);

/** In hexadecimal, or "". */
const char *image_build_id(const struct image *image, struct arena *arena);

/** The debug file's name in .gnu_debuglink, or "". */
const char *image_debug_link(const struct image *image);

/** Return: how many there are. */
uint32_t image_code_segments(const struct image *image,
			     struct image_segment ret[IMAGE_SEGMENTS_MAX]);

/** The bytes from @address to the end of its executable segment; none if it is in no such one. */
struct reader image_code(const struct image *image, uint64_t address);

/** The section @name of @elf, with its header in @ret_header; or NULL. */
Elf_Scn *image_section(Elf *elf, const char *name, GElf_Shdr *ret_header);
