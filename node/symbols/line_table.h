/* SPDX-License-Identifier: MIT */
/*
 * The line table of one compilation unit, DWARF 2 to 5, read in one pass for a few addresses.
 *
 * libdw allocates and sorts every row before it gives one line or file name. A program that was
 * optimized at link time, as conda's Python is, has one table of 600,000 rows, and that takes three
 * times as long as all the rest of a dump.
 */
#pragma once

#include "node/symbols/image.h"

struct line_table {
	struct image *image;
	const char *unit_directory; /* or NULL */
	struct reader names;	    /* of the directories, and then of the files */
	struct reader program;
	const uint8_t *operand_counts; /* of each standard opcode, from 1 */
	uint8_t version;
	uint8_t offset_size;
	uint8_t instruction_size;
	uint8_t line_range;
	uint8_t opcode_base;
	int8_t line_base;
};

struct line_row {
	uint64_t address;
	uint32_t file;
	int32_t line;
};

/** Return: false if @unit has no table that can be read. @ret then has no rows and no files. */
bool line_table_open(struct image *image, Dwarf_Die *unit, struct line_table *ret);

/** Fill in the file and line of @rows, which are sorted by address. Others keep a line of 0. */
void line_table_locate(const struct line_table *table, struct line_row *rows, uint32_t count);

/** The path of @file, or "". */
const char *line_table_path(const struct line_table *table, uint64_t file, struct arena *arena);
