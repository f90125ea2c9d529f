// SPDX-License-Identifier: MIT
#include "node/symbols/module.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <uthash.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/index.h"
#include "base/text.h"
#include "node/symbols/debug_file.h"
#include "node/symbols/parser.h"
#include "protocol/libraries/libraries.h"

#define CACHE_BYTES_MAX (128 << 20)
#define CACHE_MODULES_MAX 1024
#define CACHE_USERS_MAX 32
#define CACHE_AGE_MAX_NS (3600 * NS_PER_S) /* a mapped file keeps its mount busy */
#define SCRATCH_BYTES_MAX (64 << 20)
#define VDSO_SIZE_MAX (1 << 20)
#define NOBODY 65534
#define LOOKUP_KEY_MAX 1024

/* Not the build ID, which the user chooses, and which a file shares with its stripped copy. */
struct module_key {
	uint64_t uid;
	uint64_t device;
	uint64_t inode; /* for the vDSO, a hash of it */
	uint64_t size;
	int64_t changed_ns;
};

struct module {
	struct module_key key;
	struct module_cache *cache;
	struct parser *parser;
	struct elf_answer opened;
	struct lookup *lookups;
	struct index sites; /* by address */
	uint64_t *wanted;
	size_t wanted_count;
	size_t wanted_capacity;
	UT_hash_handle hh;
};

/* A symbol or section that was asked for. */
struct lookup {
	int code;
	struct extent extent;
	UT_hash_handle hh;
	char key[];
};

/* What is known of one address. */
struct site {
	struct unwind_rule rule;
	struct extent frame; /* its address is 0 if the frame could not be measured */
	struct frame *frames;
	uint32_t frame_count;
	int rule_code;
	bool asked_for_rule;
	bool measured;
	bool wanted;
};

struct user {
	uint32_t uid;
	struct parser *parser;
};

struct module_cache {
	struct arena arena;
	struct module *modules;
	struct user *users;
	uint32_t user_count;
	uint64_t epoch;
	int64_t started_ns;
};

static void forget_all(struct module_cache *cache)
{
	for (struct module *module = cache->modules; module; module = module->hh.next) {
		HASH_CLEAR(hh, module->lookups);
		free(module->wanted);
	}
	HASH_CLEAR(hh, cache->modules);
	for_each_item(user, cache->users, cache->user_count)
		parser_destroy(user->parser);
	arena_deinit(&cache->arena);
	*cache = (struct module_cache){ .arena = ARENA_INIT(CACHE_BYTES_MAX),
					.epoch = cache->epoch + 1,
					.started_ns = clock_monotonic_ns() };
}

int module_cache_create(struct error *err, struct module_cache **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_set(err, -ENOMEM, "cannot read symbols");
	forget_all(*ret);
	return 0;
}

void module_cache_destroy(struct module_cache *cache)
{
	if (cache)
		forget_all(cache);
	free(cache);
}

void module_cache_trim(struct module_cache *cache)
{
	bool spent = cache->arena.used > CACHE_BYTES_MAX / 2 ||
		     cache->user_count > CACHE_USERS_MAX ||
		     HASH_COUNT(cache->modules) > CACHE_MODULES_MAX ||
		     clock_monotonic_ns() - cache->started_ns > CACHE_AGE_MAX_NS;

	for_each_item(user, cache->users, cache->user_count)
		spent |= user->parser && parser_has_died(user->parser);
	if (spent)
		forget_all(cache);
}

uint64_t module_cache_epoch(const struct module_cache *cache)
{
	return cache->epoch;
}

/* A container's root is not the host's, and needs no rights to parse what it is handed. */
static uint32_t parsing_id(const struct target *target, uint32_t id)
{
	return target->uid == 0 && target->in_pid_namespace ? NOBODY : id;
}

static int find_parser(struct module_cache *cache, const struct target *target, struct parser **ret)
{
	uint32_t uid = parsing_id(target, target->uid), gid = parsing_id(target, target->gid);
	struct user *found = NULL;

	for_each_item(user, cache->users, cache->user_count)
		if (user->uid == uid)
			found = user;
	found = found ?: arena_append(&cache->arena, cache->users, cache->user_count);
	if (!found)
		return -ENOMEM;
	found->uid = uid;

	int result = found->parser ? 0 : parser_create(uid, gid, &found->parser);

	*ret = found->parser;
	return result;
}

static int ask(struct module *module, struct elf_query query, int fd, struct arena *arena,
	       struct elf_answer *ret)
{
	query.image = module->opened.image;
	return parser_ask(module->parser, &query, fd, arena, ret);
}

static void find_debug_file(struct module *module, const struct target *target, const char *path)
{
	const struct debug_file_keys keys = { path, module->opened.build_id,
					      module->opened.debug_link };
	struct elf_answer answer;

	for (int place = 0; place < DEBUG_FILE_PLACES; place++) {
		_cleanup_(closep) int fd = debug_file_open(target, &keys, place);

		if (fd >= 0 && ask(module, (struct elf_query){ .kind = ELF_QUERY_DEBUG_FILE }, fd,
				   &module->cache->arena, &answer) == 0)
			return;
	}
}

static int open_module(struct module *module, const struct target *target, const char *path, int fd)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	/*
	 * Every stack passes through glibc, whose debug file many hosts have. Unpacking its DWARF
	 * takes longer than all the rest of a capture, for lines that say nothing about a hang.
	 */
	bool is_c_library = library_name_is(NAME_C_LIBRARY_OBJECT, text_basename(path));
	const struct elf_query query = { .kind = ELF_QUERY_OPEN, .skip_dwarf = is_c_library };
	struct elf_answer answer;
	int result = find_parser(module->cache, target, &module->parser);

	result = result ?: ask(module, query, fd, &scratch, &answer);
	result = result
			 ?: codec_copy(&elf_answer_codec, &answer, &module->cache->arena,
				       &module->opened);
	if (!result)
		find_debug_file(module, target, path);
	return result;
}

/* Return: a descriptor or a negative errno. */
static int copy_vdso(struct target *target, const struct mapping *mapping, struct module_key *key)
{
	size_t size = mapping->end - mapping->start;
	_cleanup_(freep) char *bytes = size <= VDSO_SIZE_MAX ? malloc(size) : NULL;
	_cleanup_(closep) int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (!bytes || fd < 0)
		return -ENOMEM;

	int result =
		target_read(target, mapping->start, size, bytes) ?: file_write_all(fd, bytes, size);

	if (result)
		return result;
	key->inode = XXH3_64bits(bytes, size);
	return take_fd(&fd);
}

static int open_file(struct target *target, const struct mapping *mapping, struct module_key *key)
{
	_cleanup_(closep) int fd = target_open_mapping(target, mapping);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return fd < 0 ? fd : error_code(-errno);
	key->device = status.st_dev;
	key->inode = status.st_ino;
	key->size = status.st_size;
	key->changed_ns = status.st_mtim.tv_sec * (uint64_t)NS_PER_S + status.st_mtim.tv_nsec;
	return take_fd(&fd);
}

static int place_module(struct module *module, const struct mapping *mapping,
			struct loaded_module *ret)
{
	for_each_item(segment, module->opened.segments, module->opened.segment_count) {
		if (segment->offset >= mapping->offset + (mapping->end - mapping->start) ||
		    segment->offset + segment->size <= mapping->offset)
			continue;
		*ret = (struct loaded_module){ module, mapping->start - mapping->offset +
							       segment->offset - segment->address };
		return 0;
	}
	return -ENOEXEC;
}

int module_load(struct module_cache *cache, struct target *target, const struct mapping *mapping,
		struct loaded_module *ret)
{
	struct module_key key = { .uid = parsing_id(target, target->uid) };
	_cleanup_(closep) int fd = text_equal(mapping->path, "[vdso]")
					   ? copy_vdso(target, mapping, &key)
					   : open_file(target, mapping, &key);
	struct module *module;

	if (fd < 0)
		return fd;
	HASH_FIND_BYHASHVALUE(hh, cache->modules, &key, sizeof(key), (unsigned)key.inode, module);
	if (module)
		return place_module(module, mapping, ret);
	module = arena_new(&cache->arena, struct module, 1);
	if (!module)
		return -ENOMEM;
	*module = (struct module){ .key = key, .cache = cache };

	int result = open_module(module, target, mapping->path, fd);

	if (result)
		return result;
	HASH_ADD_BYHASHVALUE(hh, cache->modules, key, sizeof(key), (unsigned)key.inode, module);
	return module->hh.tbl ? place_module(module, mapping, ret) : -ENOMEM;
}

int module_load_named(struct module_cache *cache, struct target *target, const char *prefix,
		      struct loaded_module *ret)
{
	const struct mappings *mappings;
	int result = target_mappings(target, &mappings);

	if (result)
		return result;

	const struct mapping *mapping = mappings_find_code(mappings, prefix);

	return mapping ? module_load(cache, target, mapping, ret) : -ENOENT;
}

static int look_up(const struct loaded_module *loaded, enum elf_query_kind kind, const char *name,
		   struct extent *ret)
{
	struct module *module = loaded->module;
	char key[LOOKUP_KEY_MAX];
	size_t length = snprintf(key, sizeof(key), "%d %s", kind, name);
	struct lookup *lookup;

	if (length >= sizeof(key))
		return -ENOENT;
	HASH_FIND(hh, module->lookups, key, length, lookup);
	if (!lookup) {
		struct arena *arena = &module->cache->arena;
		struct elf_answer answer = { 0 };

		lookup = arena_alloc(arena, 1, sizeof(*lookup) + length);
		if (!lookup)
			return -ENOMEM;
		lookup->code = ask(module, (struct elf_query){ .kind = kind, .name = name }, -1,
				   arena, &answer);
		lookup->extent = (struct extent){ answer.address, answer.size };
		memcpy(lookup->key, key, length);
		HASH_ADD(hh, module->lookups, key, length, lookup);
	}
	if (!lookup->code)
		*ret = (struct extent){ lookup->extent.address + loaded->bias,
					lookup->extent.size };
	return lookup->code;
}

int module_find_symbol(const struct loaded_module *loaded, const char *name, enum symbol_kind kind,
		       struct extent *ret)
{
	static const enum elf_query_kind queries[] = { [SYMBOL_OBJECT] = ELF_QUERY_OBJECT,
						       [SYMBOL_FUNCTION] = ELF_QUERY_FUNCTION,
						       [SYMBOL_VARIABLE] = ELF_QUERY_VARIABLE };

	return look_up(loaded, queries[kind], name, ret);
}

int module_find_section(const struct loaded_module *loaded, const char *name, struct extent *ret)
{
	return look_up(loaded, ELF_QUERY_SECTION, name, ret);
}

int module_find_member(const struct loaded_module *loaded, const char *path, struct extent *ret)
{
	return look_up(&(struct loaded_module){ .module = loaded->module }, ELF_QUERY_MEMBER, path,
		       ret);
}

int module_find_usdt(const struct loaded_module *loaded, const char *name, uint64_t nth,
		     struct usdt_site *ret)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct elf_query query = {
		.kind = ELF_QUERY_USDT, .name = name, .addresses = &nth, .address_count = 1
	};
	struct elf_answer answer;
	int result = ask(loaded->module, query, -1, &scratch, &answer);

	if (result)
		return result;
	ret->address = answer.usdt.address + loaded->bias;
	ret->semaphore = answer.usdt.semaphore ? answer.usdt.semaphore + loaded->bias : 0;
	snprintf(ret->arguments, sizeof(ret->arguments), "%s", answer.usdt.arguments);
	return 0;
}

uint32_t module_find_returns(const struct loaded_module *loaded, const struct extent *function,
			     uint64_t ret[RETURNS_MAX])
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	uint64_t range[] = { function->address - loaded->bias, function->size };
	struct elf_query query = { .kind = ELF_QUERY_RETURNS,
				   .addresses = range,
				   .address_count = 2 };
	struct elf_answer answer;

	if (ask(loaded->module, query, -1, &scratch, &answer))
		return 0;
	for (uint32_t i = 0; i < answer.return_count; i++)
		ret[i] = answer.returns[i] + loaded->bias;
	return answer.return_count;
}

static struct site *find_site(struct module *module, uint64_t address)
{
	return index_item(&module->sites, &module->cache->arena, address, sizeof(struct site));
}

int module_find_rule(struct module *module, uint64_t address, struct unwind_rule *ret)
{
	struct site *site = find_site(module, address);

	if (!site)
		return -ENOMEM;
	if (!site->asked_for_rule) {
		_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
		struct elf_query query = { .kind = ELF_QUERY_RULE,
					   .addresses = &address,
					   .address_count = 1 };
		struct elf_answer answer;

		site->asked_for_rule = true;
		site->rule_code = ask(module, query, -1, &scratch, &answer);
		if (!site->rule_code && answer.rule_size != sizeof(site->rule))
			site->rule_code = -EBADMSG;
		if (!site->rule_code)
			memcpy(&site->rule, answer.rule, sizeof(site->rule));
	}
	*ret = site->rule;
	return site->rule_code;
}

int module_measure_frame(struct module *module, uint64_t address, struct extent *ret)
{
	struct elf_query query = { .kind = ELF_QUERY_FRAME,
				   .addresses = &address,
				   .address_count = 1 };
	struct site *site = find_site(module, address);
	struct elf_answer answer;

	if (!site)
		return -ENOMEM;
	if (!site->measured && ask(module, query, -1, &module->cache->arena, &answer) == 0)
		site->frame = (struct extent){ answer.address, answer.size };
	site->measured = true;
	*ret = site->frame;
	return ret->address ? 0 : -ENOENT;
}

void module_want(struct module *module, uint64_t address)
{
	struct site *site = find_site(module, address);

	if (!site || site->wanted ||
	    array_reserve(module->wanted, module->wanted_capacity, module->wanted_count + 1))
		return;
	site->wanted = true;
	module->wanted[module->wanted_count++] = address;
}

static void describe_batch(struct module *module, uint64_t *addresses, uint32_t count)
{
	_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
	struct elf_query query = { .kind = ELF_QUERY_DESCRIBE,
				   .addresses = addresses,
				   .address_count = count };
	struct elf_answer answer;
	struct stack kept;

	if (ask(module, query, -1, &scratch, &answer) ||
	    codec_copy(&stack_codec, &answer.described, &module->cache->arena, &kept))
		return;
	for (uint32_t first = 0, i = 0; i < kept.frame_count; i++) {
		kept.frames[i].kind = FRAME_NATIVE;
		if (kept.frames[i].inlined)
			continue;

		struct site *site = find_site(module, kept.frames[i].address);

		if (site && site->wanted) {
			site->frames = &kept.frames[first];
			site->frame_count = i + 1 - first;
		}
		first = i + 1;
	}
}

uint32_t module_describe(struct module *module, uint64_t address, const struct frame **ret)
{
	const struct site *site = find_site(module, address);

	if (site && !site->frame_count) {
		module_want(module, address);
		array_sort(module->wanted, module->wanted_count, array_compare_u64);
		for (size_t done = 0; done < module->wanted_count; done += ELF_QUERY_ADDRESSES_MAX)
			describe_batch(module, module->wanted + done,
				       MIN(module->wanted_count - done, ELF_QUERY_ADDRESSES_MAX));
		module->wanted_count = 0;
	}
	*ret = site ? site->frames : NULL;
	return site ? site->frame_count : 0;
}
