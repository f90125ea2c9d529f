// SPDX-License-Identifier: MIT
#include "node/gpu/nccl/layout.h"

#include <sys/param.h>

#include "base/text.h"

#define RODATA_BYTES_MAX (16 << 20)
#define VARIABLES_BYTES_MAX (16 << 20) /* searched for communicators; past it, RAS is asked */
#define STRUCT_BYTES_MAX (1 << 30)
#define LIST_CANDIDATES_MAX 4096
#define ONE_READ_BYTES_MAX 2048
#define VERSION_MARK "NCCL version "
#define COMMUNICATOR_MAGIC 0x0280028002800280 /* at both ends of each */
#define LIST_GROWTH 32			      /* RAS adds so many slots at a time */

static const struct member_row {
	enum nccl_part part;
	uint32_t size;
	const char *paths[2];
} members[NCCL_MEMBER_COUNT] = {
#define MEMBER(constant, part, size, ...) { NCCL_PART_##part, size, { __VA_ARGS__ } },
#include "node/gpu/nccl/members.inc"
#undef MEMBER
};

static const struct release {
	uint32_t oldest, newest; /* of one minor release */
	struct nccl_place members[NCCL_MEMBER_COUNT];
} releases[] = {
#include "node/gpu/nccl/layouts.inc"
};

/* Some builds of PyTorch link NCCL statically, and others only call it. */
static bool holds_nccl(struct module_cache *modules, struct target *target,
		       const struct mapping *mapping)
{
	struct loaded_module library;
	struct extent function;

	return module_load(modules, target, mapping, &library) == 0 &&
	       module_find_symbol(&library, "ncclGetVersion", SYMBOL_FUNCTION, &function) == 0;
}

uint32_t nccl_find_copies(struct module_cache *modules, struct target *target,
			  const struct mapping *ret[NCCL_COPIES_MAX])
{
	const struct mappings *mappings;
	uint32_t count = 0;

	if (target_mappings(target, &mappings))
		return 0;
	for_each_item(mapping, mappings->items, mappings->count)
		if (mapping->executable && mapping->inode && count < NCCL_COPIES_MAX &&
		    (!count || ret[count - 1]->inode != mapping->inode) &&
		    library_name_is(NAME_NCCL_OBJECT, text_basename(mapping->path)))
			ret[count++] = mapping;

	const struct mapping *linked = mappings_find_library(mappings, NAME_STATIC_NCCL_OBJECT);

	if (linked && count < NCCL_COPIES_MAX && (!count || holds_nccl(modules, target, linked)))
		ret[count++] = linked;
	return count;
}

static uint32_t parse_version(const char *text)
{
	uint32_t version = 0;

	for (int part = 0; part < 3; part++) {
		char *end;
		unsigned long number = strtoul(text, &end, 10);

		if (end == text || number > 99 || (part < 2 && *end != '.'))
			return 0;
		version = 100 * version + number;
		text = end + 1;
	}
	return version;
}

uint32_t nccl_find_version(struct target *target, const struct loaded_module *library)
{
	struct extent section;

	if (module_find_section(library, ".rodata", &section))
		return 0;

	size_t size = MIN(section.size, RODATA_BYTES_MAX), mark = strlen(VERSION_MARK);
	_cleanup_(freep) char *bytes = calloc(1, size + 1);
	uint32_t version = 0;

	if (!bytes || target_read(target, section.address, size, bytes))
		return 0;
	for (const char *at = bytes;
	     !version && (at = memmem(at, bytes + size - at, VERSION_MARK, mark)); at += mark)
		version = parse_version(at + mark);
	return version;
}

static uint32_t find_whole_parts(const struct nccl_place *places)
{
	uint32_t parts = UINT32_MAX;

	for (size_t i = 0; i < NCCL_MEMBER_COUNT; i++)
		if (!places[i].size)
			parts &= ~members[i].part;
	return parts;
}

static struct nccl_place find_place(const struct loaded_module *library,
				    const struct member_row *member)
{
	struct extent found;

	for_each_item(path, &member->paths[0], ARRAY_SIZE(member->paths))
		if (*path && module_find_member(library, *path, &found) == 0 &&
		    found.size == (member->size ?: found.size) &&
		    MAX(found.address, found.size) < STRUCT_BYTES_MAX)
			return (struct nccl_place){ found.address, found.size };
	return (struct nccl_place){ 0 };
}

static uint64_t find_variable(const struct loaded_module *library, const char *name)
{
	struct extent found = { 0 };

	module_find_symbol(library, name, SYMBOL_OBJECT, &found);
	return found.address;
}

int nccl_layout_from_dwarf(const struct loaded_module *library, struct nccl_layout *ret)
{
	uint32_t lacking = 0;

	*ret = (struct nccl_layout){ .list = find_variable(library, "ncclComms") };
	ret->list_size = ret->list ? find_variable(library, "nNcclComms") : 0;
	if (!ret->list_size)
		return -ENOENT;
	for (size_t i = 0; i < NCCL_MEMBER_COUNT && !(lacking & NCCL_PART_COUNTS); i++) {
		if (!(lacking & members[i].part))
			ret->members[i] = find_place(library, &members[i]);
		lacking |= ret->members[i].size ? 0 : members[i].part;
	}
	ret->parts = find_whole_parts(ret->members);
	return ret->parts & NCCL_PART_COUNTS ? 0 : -ENOENT;
}

void nccl_layout_find_adapters(const struct loaded_module *library, struct nccl_layout *layout)
{
	/* It is static in some releases. */
	layout->socket_adapters = find_variable(library, "ncclNetSocketDevs")
					  ?: find_variable(library, "_ZL17ncclNetSocketDevs");
	layout->verbs_adapters = find_variable(library, "ncclIbMergedDevs");
}

static bool has_magic(struct target *target, uint64_t address)
{
	uint64_t word;

	return target_read_u64(target, address, &word) == 0 && word == COMMUNICATOR_MAGIC;
}

/* The first communicator in the @size slots at @list, if they hold nothing else; or 0. */
static uint64_t find_communicator(struct target *target, uint64_t list, uint32_t size)
{
	uint64_t slots[NCCL_LIST_SLOTS_MAX], first = 0;

	if (target_read(target, list, size * sizeof(*slots), slots))
		return 0;
	for_each_item(slot, &slots[0], size) {
		if (*slot && !has_magic(target, *slot))
			return 0;
		first = first ?: *slot;
	}
	return first;
}

/*
 * With no symbols, the list is known by its shape: a pointer to nothing but communicators, beside
 * its size. Compilers lay the two out in either order. Return: a communicator of it, or 0.
 */
static uint64_t find_list(struct target *target, struct extent variables, struct nccl_layout *ret)
{
	static const int size_distances[] = { -1, -2, 2 }; /* in words of 32 bits */
	size_t count = MIN(variables.size, VARIABLES_BYTES_MAX) / sizeof(uint32_t);
	_cleanup_(freep) uint32_t *words = malloc((count + 1) * sizeof(*words));
	uint32_t candidate_count = 0;

	if (!words || target_read(target, variables.address, count * sizeof(*words), words))
		return 0;
	for (size_t at = 2; at + 2 < count; at += 2) {
		uint64_t list;

		memcpy(&list, &words[at], sizeof(list));
		if (!list)
			continue;
		for_each_item(distance, &size_distances[0], ARRAY_SIZE(size_distances)) {
			uint32_t size = words[at + *distance];

			if (!size || size % LIST_GROWTH || size > NCCL_LIST_SLOTS_MAX)
				continue;
			if (candidate_count++ == LIST_CANDIDATES_MAX)
				return 0;

			uint64_t found = find_communicator(target, list, size);

			if (!found)
				continue;
			ret->list = variables.address + at * sizeof(*words);
			ret->list_size = variables.address + (at + *distance) * sizeof(*words);
			return found;
		}
	}
	return 0;
}

static bool is_of_minor(const struct release *release, uint32_t version)
{
	return release->oldest / 100 == version / 100;
}

static uint32_t measure_distance(const struct release *release, uint32_t version)
{
	return version < release->oldest ? release->oldest - version
					 : version - MIN(version, release->newest);
}

/* Containers have patch releases that PyPI lacks. Those get the nearest row of the right size. */
int nccl_layout_from_table(struct target *target, uint32_t version, struct extent variables,
			   struct nccl_layout *ret)
{
	const struct release *best = NULL;
	bool is_known = false;

	for_each_item(release, &releases[0], ARRAY_SIZE(releases))
		is_known |= is_of_minor(release, version);
	if (!is_known)
		return -ENOENT;

	uint64_t communicator = find_list(target, variables, ret);

	if (!communicator)
		return -EAGAIN;
	for_each_item(release, &releases[0], ARRAY_SIZE(releases))
		if (is_of_minor(release, version) &&
		    has_magic(target, communicator + release->members[NCCL_END_MAGIC].offset) &&
		    (!best || measure_distance(release, version) < measure_distance(best, version)))
			best = release;
	if (!best)
		return -ENOENT;
	memcpy(ret->members, best->members, sizeof(ret->members));
	ret->parts = find_whole_parts(ret->members);
	return 0;
}

static bool is_value(const struct nccl_place *place)
{
	return place->size && place->size <= sizeof(uint64_t);
}

int nccl_read_members(struct target *target, const struct nccl_layout *layout, uint64_t address,
		      enum nccl_member first, enum nccl_member last,
		      uint64_t ret[NCCL_MEMBER_COUNT])
{
	uint32_t start = UINT32_MAX, end = 0;
	char bytes[ONE_READ_BYTES_MAX];

	for_each_item(place, &layout->members[first], last - first + 1) {
		start = is_value(place) ? MIN(start, place->offset) : start;
		end = is_value(place) ? MAX(end, place->offset + place->size) : end;
	}

	bool is_one_read = end && end - start <= sizeof(bytes);
	int result = is_one_read ? target_read(target, address + start, end - start, bytes) : 0;

	for (size_t i = first; !result && i <= last; i++) {
		const struct nccl_place *place = &layout->members[i];

		ret[i] = place->size && !is_value(place) ? address + place->offset : 0;
		if (is_value(place) && is_one_read)
			memcpy(&ret[i], &bytes[place->offset - start], place->size);
		else if (is_value(place))
			result = target_read(target, address + place->offset, place->size, &ret[i]);
	}
	return result;
}
