// SPDX-License-Identifier: MIT
#include "node/symbols/symtab.h"

#include <errno.h>
#include <libiberty/demangle.h>

#include "base/array.h"
#include "base/text.h"

#define TABLES_MAX 2
#define NEIGHBOURS 4
#define BUCKETS 8192
#define BUCKET_SIZE 16384
#define MANGLED_MAX 4096 /* the demangler recurses, and its output can be far longer */
#define SHOWN_MAX 1024

struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	const char *names; /* ends in a NUL */
	size_t names_size;
};

struct match {
	const Elf64_Sym *symbol;
	const char *name;
};

static bool open_table(Elf *elf, const char *name, struct symbol_table *ret)
{
	GElf_Shdr header;
	const Elf_Data *symbols = elf_getdata(image_section(elf, name, &header), NULL);

	if (!symbols || !symbols->d_buf || symbols->d_type != ELF_T_SYM)
		return false;

	const Elf_Data *names = elf_rawdata(elf_getscn(elf, header.sh_link), NULL);

	if (!names || !names->d_buf || !names->d_size)
		return false;
	*ret = (struct symbol_table){ symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym),
				      names->d_buf, names->d_size };
	return ret->names[ret->names_size - 1] == '\0';
}

static size_t open_tables(struct image *image, struct symbol_table ret[TABLES_MAX])
{
	size_t count = open_table(image->elf, ".dynsym", ret);

	return count + (open_table(image->elf, ".symtab", &ret[count]) ||
			open_table(image->debug, ".symtab", &ret[count]) ||
			open_table(image_mini_debug_info(image), ".symtab", &ret[count]));
}

static const char *name_of(const struct symbol_table *table, const Elf64_Sym *symbol)
{
	return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

/* Linkers mostly store names in the order of their symbols, so a later one tells the length. */
static bool seems_as_long(const struct symbol_table *table, size_t index, size_t length)
{
	for (size_t next = index + 1; next <= index + NEIGHBOURS && next < table->count; next++)
		if (table->symbols[next].st_name == table->symbols[index].st_name + length + 1)
			return true;
	return false;
}

static const Elf64_Sym *find_in(const struct symbol_table *table, const char *name, int type,
				uint64_t start, bool quickly)
{
	size_t length = strlen(name);

	for_each_item(symbol, table->symbols, table->count)
		if (symbol->st_value >= start && ELF64_ST_TYPE(symbol->st_info) == type &&
		    symbol->st_shndx != SHN_UNDEF &&
		    (!quickly || seems_as_long(table, symbol - table->symbols, length)) &&
		    text_equal(name_of(table, symbol), name))
			return symbol;
	return NULL;
}

int symtab_find(struct image *image, const char *name, int type, uint64_t start, GElf_Sym *ret)
{
	struct symbol_table tables[TABLES_MAX];
	size_t count = open_tables(image, tables);

	/* The quick pass spares paging in all the names: libtorch has 77 MB of them. */
	for (int quickly = true; quickly >= 0; quickly--) {
		for_each_item(table, tables, count) {
			const Elf64_Sym *symbol = find_in(table, name, type, start, quickly);

			if (symbol) {
				*ret = *symbol;
				return 0;
			}
		}
	}
	return -ENOENT;
}

/* Of nested symbols, the inner; of aliases, the one that a programmer would call. */
static bool is_better(const struct match *new, const struct match *old)
{
	if (!old->symbol || new->symbol->st_value != old->symbol->st_value)
		return !old->symbol || new->symbol->st_value > old->symbol->st_value;

	bool new_local = ELF64_ST_BIND(new->symbol->st_info) == STB_LOCAL;
	bool old_local = ELF64_ST_BIND(old->symbol->st_info) == STB_LOCAL;
	int order = array_order(new_local, old_local)			    ?:
		    array_order(strspn(new->name, "_"), strspn(old->name, "_")) ?:
		    array_order(strcspn(new->name, "@"), strcspn(old->name, "@"));

	return order < 0;
}

static uint32_t first_not_below(const uint64_t *addresses, uint32_t count, uint64_t wanted)
{
	uint32_t low = 0;

	for (; count > 1; count -= count / 2)
		low += addresses[low + count / 2 - 1] < wanted ? count / 2 : 0;
	return low + (addresses[low] < wanted);
}

static void scan(const struct symbol_table *table, const uint64_t *addresses, uint32_t count,
		 struct match *matches)
{
	bool near[BUCKETS] = { false }; /* some address is in this bucket or the next */

	for_each_item(address, addresses, count)
		near[*address / BUCKET_SIZE % BUCKETS] =
			near[(*address / BUCKET_SIZE - 1) % BUCKETS] = true;
	for_each_item(symbol, table->symbols, table->count) {
		uint64_t size = symbol->st_size ?: 1;

		if (size <= BUCKET_SIZE && !near[symbol->st_value / BUCKET_SIZE % BUCKETS])
			continue;
		for (uint32_t i = first_not_below(addresses, count, symbol->st_value);
		     i < count && addresses[i] - symbol->st_value < size; i++) {
			struct match match = { symbol, name_of(table, symbol) };
			int type = ELF64_ST_TYPE(symbol->st_info);

			if ((type == STT_FUNC || type == STT_GNU_IFUNC) &&
			    symbol->st_shndx != SHN_UNDEF && is_better(&match, &matches[i]))
				matches[i] = match;
		}
	}
}

const char **symtab_name_all(struct image *image, const uint64_t *addresses, uint32_t count,
			     struct arena *arena)
{
	struct match *matches = arena_new(arena, struct match, count);
	const char **names = arena_new(arena, const char *, count);
	struct symbol_table tables[TABLES_MAX];
	size_t table_count = count ? open_tables(image, tables) : 0;

	if (!matches || !names)
		return NULL;
	for_each_item(table, tables, table_count)
		scan(table, addresses, count, matches);
	for (uint32_t i = 0; i < count; i++)
		names[i] = matches[i].name ? symtab_display_name(matches[i].name, arena) : "";
	return names;
}

const char *symtab_display_name(const char *name, struct arena *arena)
{
	static const char *const suffixes[] = {
		"@", ".cold", ".isra", ".part.", ".constprop", ".lto_priv", ".localalias", ".llvm."
	};
	char bare[MANGLED_MAX];

	snprintf(bare, sizeof(bare), "%s", name);
	for_each_item(suffix, suffixes, ARRAY_SIZE(suffixes)) {
		char *found = strstr(bare, *suffix);

		if (found && found != bare)
			*found = '\0';
	}

	_cleanup_(freep) char *plain =
		text_starts_with(bare, "_Z") ? cplus_demangle_v3(bare, 0) : NULL;

	return arena_text(arena, plain ?: bare, strnlen(plain ?: bare, SHOWN_MAX));
}
