// SPDX-License-Identifier: MIT
#include "node/discover/live_environ.h"

#include <link.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/file.h"

#define SYMBOL "__environ"
#define AUXV_MAX 64
#define SEGMENTS_MAX 64
#define DYNAMIC_ENTRIES_MAX 256
#define OBJECTS_MAX 128 /* libc is among the program's own dependencies, which are loaded first */
#define HASH_CHAIN_MAX 256
#define ENTRIES_MAX 8192
#define NAME_BYTES_MAX 64
#define READ_ATTEMPTS 3
#define SMALLEST_PAGE 4096

/* Where one loaded object keeps its symbols. */
struct object {
	uint64_t hash_table, symbols, strings, debug;
};

/* Read up to the first page that is not mapped. Return: the number of bytes. */
static size_t peek_some(uint32_t tid, uint64_t address, void *ret, size_t size)
{
	size_t first = MIN(size, SMALLEST_PAGE - address % SMALLEST_PAGE);
	struct iovec to = { ret, size };
	struct iovec from[] = { { (void *)address, first },
				{ (void *)(address + first), size - first } };
	ssize_t got = process_vm_readv(tid, &to, 1, from, ARRAY_SIZE(from), 0);

	return got < 0 ? 0 : got;
}

#define peek(tid, address, ret) (peek_some(tid, address, ret, sizeof(*(ret))) == sizeof(*(ret)))

static void peek_text(uint32_t tid, uint64_t address, char *ret, size_t size)
{
	ret[peek_some(tid, address, ret, size - 1)] = '\0';
}

static struct object read_object(uint32_t tid, uint64_t dynamic, uint64_t bias)
{
	Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
	size_t count = peek_some(tid, dynamic, entries, sizeof(entries)) / sizeof(*entries);
	struct object object = { 0 };

	for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
		/* glibc relocates these entries in place; musl and the vDSO leave them. */
		uint64_t value = entries[i].d_un.d_ptr;
		uint64_t address = value < bias ? value + bias : value;

		if (entries[i].d_tag == DT_GNU_HASH)
			object.hash_table = address;
		else if (entries[i].d_tag == DT_SYMTAB)
			object.symbols = address;
		else if (entries[i].d_tag == DT_STRTAB)
			object.strings = address;
		else if (entries[i].d_tag == DT_DEBUG)
			object.debug = value;
	}
	return object;
}

/* The address of the loader's struct r_debug, or 0. */
static uint64_t find_loader(int dir_fd, uint32_t tid)
{
	Elf64_auxv_t auxv[AUXV_MAX] = { 0 };
	uint64_t headers = 0, count = 0, bias = 0, dynamic = 0;
	Elf64_Phdr segment;

	file_read_start(dir_fd, "auxv", (char *)auxv, sizeof(auxv));
	for_each_item(entry, auxv, ARRAY_SIZE(auxv)) {
		if (entry->a_type == AT_PHDR)
			headers = entry->a_un.a_val;
		else if (entry->a_type == AT_PHNUM)
			count = MIN(entry->a_un.a_val, SEGMENTS_MAX);
	}
	for (size_t i = 0; i < count && peek(tid, headers + i * sizeof(segment), &segment); i++) {
		if (segment.p_type == PT_PHDR)
			bias = headers - segment.p_vaddr;
		else if (segment.p_type == PT_DYNAMIC)
			dynamic = segment.p_vaddr;
	}
	return dynamic ? read_object(tid, dynamic + bias, bias).debug : 0;
}

/* The ELF address at which @object defines SYMBOL, or 0. */
static uint64_t look_up(uint32_t tid, const struct object *object)
{
	struct {
		uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
	} table;
	uint32_t hash = 5381, index, link;

	for (const char *letter = SYMBOL; *letter; letter++)
		hash = hash * 33 + *letter;
	if (!peek(tid, object->hash_table, &table) || !table.bucket_count)
		return 0;

	uint64_t buckets = object->hash_table + sizeof(table) + 8ULL * table.bloom_words;
	uint64_t chains = buckets + 4ULL * table.bucket_count;

	if (!peek(tid, buckets + 4ULL * (hash % table.bucket_count), &index) || !index)
		return 0;
	for (int step = 0; step < HASH_CHAIN_MAX; step++, index++) {
		char name[sizeof(SYMBOL)];
		Elf64_Sym symbol;

		if (!peek(tid, chains + 4ULL * (index - table.first_symbol), &link))
			break;
		if ((link | 1) == (hash | 1) &&
		    peek(tid, object->symbols + index * sizeof(symbol), &symbol) &&
		    peek(tid, object->strings + symbol.st_name, &name) &&
		    !memcmp(name, SYMBOL, sizeof(name)) && symbol.st_shndx != SHN_UNDEF)
			return symbol.st_value;
		if (link & 1)
			break;
	}
	return 0;
}

/* In the loader's order, since a program that uses the symbol holds the live copy itself. */
static uint64_t find_symbol(int dir_fd, uint32_t tid)
{
	struct r_debug loader;
	struct link_map map;

	if (!peek(tid, find_loader(dir_fd, tid), &loader))
		return 0;
	map.l_next = loader.r_map;
	for (int i = 0; i < OBJECTS_MAX && peek(tid, (uint64_t)map.l_next, &map); i++) {
		struct object object = read_object(tid, (uint64_t)map.l_ld, map.l_addr);
		uint64_t address = look_up(tid, &object);

		if (address)
			return map.l_addr + address;
	}
	return 0;
}

static int read_entries(uint32_t tid, uint64_t array, struct arena *arena, struct variables *ret)
{
	char text[NAME_BYTES_MAX + VARIABLE_VALUE_MAX + 2];
	uint64_t entries[SMALLEST_PAGE / sizeof(uint64_t)];

	*ret = (struct variables){ 0 };
	for (size_t done = 0, count; done < ENTRIES_MAX; done += count) {
		count = peek_some(tid, array + done * sizeof(*entries), entries, sizeof(entries)) /
			sizeof(*entries);
		if (!count)
			return -EFAULT;
		for_each_item(entry, entries, count) {
			if (!*entry)
				return 0;
			peek_text(tid, *entry, text, NAME_BYTES_MAX);
			if (variables_name_of(text) == VAR_NONE)
				continue;
			peek_text(tid, *entry, text, sizeof(text));
			variables_add(ret, arena, text);
		}
	}
	return -E2BIG;
}

int live_environ_read(int dir_fd, uint32_t tid, struct arena *arena, struct variables *ret)
{
	uint64_t symbol = find_symbol(dir_fd, tid), before, after;

	if (!symbol)
		return -ENOENT;
	/* setenv() may move the array while we read it. */
	for (int attempt = 0; attempt < READ_ATTEMPTS && peek(tid, symbol, &before); attempt++) {
		int result = read_entries(tid, before, arena, ret);

		if (peek(tid, symbol, &after) && after == before)
			return result;
	}
	return -EAGAIN;
}
