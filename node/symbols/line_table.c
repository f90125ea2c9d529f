// SPDX-License-Identifier: MIT
#include "node/symbols/line_table.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#define LONG_FORMAT 0xffffffff /* as a length, it announces one of 64 bits */

struct name {
	const char *text; /* or NULL */
	uint64_t directory;
};

/* The rows that are wanted, and the addresses between two of them, where no row needs a look. */
struct search {
	struct line_row *rows;
	uint32_t count;
	uint32_t missing;
	uint32_t next;
	uint64_t next_address;
};

static inline uint8_t read_byte(struct reader *reader)
{
	return reader_le(reader, 1);
}

static inline uint64_t read_leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = read_byte(reader);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && byte & 0x40 ? value | -(0x80ULL << shift) : value;
	}
	reader->failed = true;
	return 0;
}

static inline uint64_t read_number(struct reader *reader)
{
	return read_leb128(reader, false);
}

static const char *read_string(struct reader *reader)
{
	const char *text = reader_take(reader, 0);

	return text ? reader_take(reader, strnlen(text, reader_left(reader)) + 1) : NULL;
}

static struct reader read_part(struct reader *reader, uint64_t size)
{
	const void *bytes = reader_take(reader, size);

	return READER_INIT(bytes, bytes ? size : 0);
}

/* libdw has unpacked it, if it was compressed. */
static struct reader open_section(struct image *image, const char *name, uint64_t offset)
{
	GElf_Shdr header;
	const Elf_Data *data =
		elf_getdata(image_section(dwarf_getelf(image->dwarf), name, &header), NULL);
	struct reader reader = READER_INIT(NULL, 0);

	if (data && data->d_buf && !(header.sh_flags & SHF_COMPRESSED))
		reader = READER_INIT(data->d_buf, data->d_size);
	reader_seek(&reader, offset);
	return reader;
}

bool line_table_open(struct image *image, Dwarf_Die *unit, struct line_table *ret)
{
	struct line_table table = { .image = image };
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	*ret = table;
	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
		return false;

	struct reader section = open_section(image, ".debug_line", offset);
	uint64_t length = reader_le(&section, 4);

	table.offset_size = length == LONG_FORMAT ? 8 : 4;
	table.program =
		read_part(&section, length == LONG_FORMAT ? reader_le(&section, 8) : length);

	uint64_t version = reader_le(&table.program, 2);

	reader_take(&table.program, version >= 5 ? 2 : 0); /* the sizes of addresses */
	table.names = read_part(&table.program, reader_le(&table.program, table.offset_size));
	table.version = version;
	table.instruction_size = read_byte(&table.names);
	reader_take(&table.names, version >= 4 ? 2 : 1); /* about VLIW, and about breakpoints */
	table.line_base = (int8_t)read_byte(&table.names);
	table.line_range = read_byte(&table.names);
	table.opcode_base = read_byte(&table.names);
	table.operand_counts = reader_take(&table.names, table.opcode_base - 1);
	table.unit_directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	if (version < 2 || version > 5 || !table.line_range || table.names.failed)
		return false;
	*ret = table;
	return true;
}

/* Go on from the first wanted row at or after @address. */
static void search_from(struct search *search, uint64_t address)
{
	uint32_t low = 0, high = search->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (search->rows[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	search->next = low;
	/* The linker leaves discarded code at 0. */
	search->next_address =
		address && low < search->count ? search->rows[low].address : UINT64_MAX;
}

/* @row covers the addresses up to @end. */
static void take_row(struct search *search, struct line_row row, uint64_t end)
{
	for (; search->next < search->count && search->rows[search->next].address < end;
	     search->next++) {
		struct line_row *wanted = &search->rows[search->next];

		if (wanted->address < row.address || wanted->line || row.line <= 0)
			continue;
		wanted->file = row.file;
		wanted->line = row.line;
		search->missing--;
	}
	search_from(search, end);
}

/* Return: true if the opcode adds a row. */
static inline bool run_standard(const struct line_table *table, struct reader *program,
				uint8_t opcode, struct line_row *state)
{
	switch (opcode) {
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		state->address += read_number(program) * table->instruction_size;
		break;
	case DW_LNS_advance_line:
		state->line = (int32_t)(state->line + read_leb128(program, true));
		break;
	case DW_LNS_set_file:
		state->file = read_number(program);
		break;
	case DW_LNS_const_add_pc:
		state->address += (uint64_t)(UINT8_MAX - table->opcode_base) / table->line_range *
				  table->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		state->address += reader_le(program, 2);
		break;
	default:
		for (uint8_t i = 0; i < table->operand_counts[opcode - 1] && !program->failed; i++)
			read_number(program);
	}
	return false;
}

/* The rows of a sequence rise in address, and each covers the addresses up to the next. */
static void run_sequence(const struct line_table *table, struct reader *whole,
			 struct search *search)
{
	struct line_row state = { .file = 1, .line = 1 }, last = { .address = UINT64_MAX };
	struct reader program = *whole; /* a copy, which can stay in registers */
	bool has_ended = false;

	search->next_address = 0;
	while (!has_ended && reader_left(&program) && !program.failed) {
		uint8_t opcode = read_byte(&program);

		if (opcode >= table->opcode_base) {
			uint8_t step = opcode - table->opcode_base;

			state.address +=
				(uint64_t)(step / table->line_range) * table->instruction_size;
			state.line = (int32_t)((uint32_t)state.line + table->line_base +
					       step % table->line_range);
		} else if (!opcode) {
			struct reader extended = read_part(&program, read_number(&program));

			opcode = read_byte(&extended);
			if (opcode == DW_LNE_set_address)
				state.address = reader_le(&extended, sizeof(state.address));
			has_ended = opcode == DW_LNE_end_sequence;
			if (!has_ended)
				continue;
		} else if (!run_standard(table, &program, opcode, &state)) {
			continue;
		}
		if (state.address >= search->next_address) {
			if (last.address == UINT64_MAX)
				search_from(search, state.address);
			else
				take_row(search, last, state.address);
			has_ended |= !search->missing;
		}
		last = state;
	}
	*whole = program;
}

void line_table_locate(const struct line_table *table, struct line_row *rows, uint32_t count)
{
	struct search search = { .rows = rows, .count = count, .missing = count };
	struct reader program = table->program;

	while (search.missing && reader_left(&program) && !program.failed)
		run_sequence(table, &program, &search);
}

/* One field of an entry in DWARF 5. Return: it, as a number or as an offset into a section. */
static uint64_t read_field(const struct line_table *table, struct reader *names, uint64_t form)
{
	switch (form) {
	case DW_FORM_string:
		return read_string(names) != NULL;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
		return reader_le(names, table->offset_size);
	case DW_FORM_udata:
		return read_number(names);
	case DW_FORM_data1:
		return reader_le(names, 1);
	case DW_FORM_data2:
		return reader_le(names, 2);
	case DW_FORM_data4:
		return reader_le(names, 4);
	case DW_FORM_data8:
		return reader_le(names, 8);
	case DW_FORM_data16:
		return reader_take(names, 16) != NULL;
	case DW_FORM_block:
		return reader_take(names, read_number(names)) != NULL;
	default:
		names->failed = true;
		return 0;
	}
}

static const char *read_path(const struct line_table *table, struct reader *names, uint64_t form)
{
	if (form == DW_FORM_string)
		return read_string(names);

	struct reader section =
		open_section(table->image, form == DW_FORM_strp ? ".debug_str" : ".debug_line_str",
			     read_field(table, names, form));

	return form == DW_FORM_strp || form == DW_FORM_line_strp ? read_string(&section) : NULL;
}

/* Step over a list of DWARF 5, and return its entry at @index. It starts with its own layout. */
static struct name read_described_list(const struct line_table *table, struct reader *names,
				       uint64_t index)
{
	uint8_t field_count = read_byte(names);
	const struct reader layout = *names;
	struct name name = { 0 };

	for (unsigned int i = 0; i < 2U * field_count; i++)
		read_number(names);

	uint64_t count = read_number(names);

	for (uint64_t entry = 0; field_count && entry < count && !names->failed; entry++) {
		struct reader fields = layout;

		for (uint8_t i = 0; i < field_count; i++) {
			uint64_t content = read_number(&fields), form = read_number(&fields);

			if (entry == index && content == DW_LNCT_path)
				name.text = read_path(table, names, form);
			else if (entry == index && content == DW_LNCT_directory_index)
				name.directory = read_field(table, names, form);
			else
				read_field(table, names, form);
		}
	}
	return name;
}

/* The same for either list in any version. Before DWARF 5, they count from 1. */
static struct name read_list(const struct line_table *table, struct reader *names, uint64_t index,
			     bool has_files)
{
	struct name name = { .text = index || has_files ? NULL : table->unit_directory };
	const char *text;

	if (table->version >= 5)
		return read_described_list(table, names, index);
	for (uint64_t entry = 1; (text = read_string(names)) && *text; entry++) {
		uint64_t directory = has_files ? read_number(names) : 0;

		for (int i = 0; has_files && i < 2; i++)
			read_number(names); /* its time and its size */
		if (entry == index)
			name = (struct name){ text, directory };
	}
	return name;
}

const char *line_table_path(const struct line_table *table, uint64_t file, struct arena *arena)
{
	struct reader names = table->names, directories = names;
	char path[PATH_MAX];

	read_list(table, &names, UINT64_MAX, false);

	struct name name = read_list(table, &names, file, true);

	if (!name.text)
		return "";

	const char *directory =
		*name.text == '/' ? NULL
				  : read_list(table, &directories, name.directory, false).text;

	snprintf(path, sizeof(path), "%s%s%s", directory ?: "", directory ? "/" : "", name.text);
	return arena_text(arena, path, strlen(path));
}
