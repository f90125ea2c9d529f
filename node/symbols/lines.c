// SPDX-License-Identifier: MIT
#include "node/symbols/lines.h"

#include <dwarf.h>

#include "base/array.h"
#include "node/symbols/symtab.h"

#define RANGES_MAX (4 << 20)
#define NESTING_MAX 128

/* The function at an address, then the calls inlined into it, outermost first. */
struct scopes {
	Dwarf_Die dies[LINES_FRAMES_MAX];
	uint32_t count;
};

/* The linker leaves discarded code at 0, from where a large function reaches over others. */
static bool is_discarded(Dwarf_Addr start)
{
	return !start;
}

/* clang writes no .debug_aranges. */
static void list_ranges(struct image *image)
{
	Dwarf_Addr base, start, end;
	Dwarf_CU *unit = NULL;
	size_t capacity = 0;
	Dwarf_Die die;

	image->listed_ranges = true;
	while (dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
			if (image->range_count == RANGES_MAX ||
			    array_reserve(image->ranges, capacity, image->range_count + 1))
				return;
			if (!is_discarded(start))
				image->ranges[image->range_count++] =
					(struct unit_range){ start, end, dwarf_dieoffset(&die) };
		}
	}
}

static bool find_unit(struct image *image, uint64_t address, Dwarf_Die *ret)
{
	Dwarf_Aranges *aranges;
	Dwarf_Addr start;
	Dwarf_Off offset;

	if (!dwarf_getaranges(image->dwarf, &aranges, NULL) &&
	    !dwarf_getarangeinfo(dwarf_getarange_addr(aranges, address), &start, NULL, &offset) &&
	    !is_discarded(start))
		return dwarf_offdie(image->dwarf, offset, ret);
	if (!image->listed_ranges)
		list_ranges(image);
	for_each_item(range, image->ranges, image->range_count)
		if (address >= range->start && address < range->end)
			return dwarf_offdie(image->dwarf, range->unit, ret);
	return false;
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block;
}

static bool has_code_at(Dwarf_Die *die, uint64_t address)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (address >= start && address < end && !is_discarded(start))
			return true;
	return false;
}

/*
 * Not dwarf_getscopes(), which leaves the chain of callers at the first inlined call. Scopes with
 * no code at @address are entered only if @thorough, since lambdas and little else lie in them.
 */
static bool find_scopes(Dwarf_Die *parent, uint64_t address, bool thorough, int depth,
			struct scopes *scopes)
{
	Dwarf_Die die;

	if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);
		bool is_call = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
		/* A function comes first, since gold leaves discarded calls at offsets from 0. */
		bool may_match = scopes->count ? is_call || tag == DW_TAG_lexical_block
					       : tag == DW_TAG_subprogram;

		if (may_match && has_code_at(&die, address)) {
			if (is_call && scopes->count < LINES_FRAMES_MAX)
				scopes->dies[scopes->count++] = die;
			find_scopes(&die, address, false, depth + 1, scopes);
			return true;
		}
		if ((thorough ? may_hold_functions(tag) : tag == DW_TAG_namespace) &&
		    find_scopes(&die, address, thorough, depth + 1, scopes))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static const char *function_name(Dwarf_Die *die, struct arena *arena)
{
	Dwarf_Attribute attribute;
	/* Before DWARF 4, compilers use a vendor's attribute. */
	const char *name = dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));

	return symtab_display_name(name ?: dwarf_diename(die) ?: "", arena);
}

static void locate_call(const struct line_table *table, Dwarf_Die *call, struct arena *arena,
			struct frame *frame)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) ||
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file))
		return;
	frame->file = line_table_path(table, file, arena);
	frame->line = *frame->file ? line : 0;
}

static int compare_rows(const void *a, const void *b)
{
	return array_order(((const struct line_row *)a)->address,
			   ((const struct line_row *)b)->address);
}

/* The first of @sites gets its line, and in the same pass so do the others in its unit. */
static void locate_unit(struct image *image, struct line_site *sites, uint32_t count,
			struct line_row *rows)
{
	const void *unit = sites->unit.addr;
	struct line_table table;
	uint32_t row_count = 0;

	for_each_item(site, sites, count)
		if (site->unit.addr == unit)
			rows[row_count++] = (struct line_row){ .address = site->row.address };
	qsort(rows, row_count, sizeof(*rows), compare_rows);
	if (line_table_open(image, &sites->unit, &table))
		line_table_locate(&table, rows, row_count);
	for_each_item(site, sites, count) {
		if (site->unit.addr != unit)
			continue;
		site->row = *(struct line_row *)bsearch(&site->row, rows, row_count, sizeof(*rows),
							compare_rows);
		site->is_located = true;
	}
}

struct line_site *lines_locate(struct image *image, const uint64_t *addresses, uint32_t count,
			       struct arena *arena)
{
	struct line_site *sites = arena_new(arena, struct line_site, count);
	struct line_row *rows = arena_new(arena, struct line_row, count);

	if (!sites || !rows)
		return NULL;
	for (uint32_t i = 0; i < count; i++) {
		Dwarf_Die unit;

		sites[i].row.address = addresses[i];
		if (image_dwarf(image) && find_unit(image, addresses[i], &unit))
			sites[i].unit = unit;
	}
	for (uint32_t i = 0; i < count; i++)
		if (sites[i].unit.addr && !sites[i].is_located)
			locate_unit(image, &sites[i], count - i, rows);
	return sites;
}

uint32_t lines_describe(struct image *image, const struct line_site *site, const char *function,
			struct arena *arena, struct frame ret[LINES_FRAMES_MAX])
{
	uint64_t address = site->row.address;
	const struct frame bare = { .function = function, .file = "", .address = address };
	struct scopes scopes = { .count = 0 };
	Dwarf_Die unit = site->unit;
	struct line_table table;

	ret[0] = bare;
	if (!site->is_located)
		return 1;
	line_table_open(image, &unit, &table);
	if (site->row.line) {
		ret[0].file = line_table_path(&table, site->row.file, arena);
		ret[0].line = site->row.line;
	}
	if (!find_scopes(&unit, address, false, 0, &scopes))
		find_scopes(&unit, address, true, 0, &scopes);
	if (!scopes.count)
		return 1;
	for (uint32_t i = 0; i + 1 < scopes.count; i++) {
		Dwarf_Die *call = &scopes.dies[scopes.count - 1 - i];

		ret[i].function = function_name(call, arena);
		ret[i].inlined = true;
		ret[i + 1] = bare;
		locate_call(&table, call, arena, &ret[i + 1]);
	}
	if (!*function)
		ret[scopes.count - 1].function = function_name(&scopes.dies[0], arena);
	return scopes.count;
}
