/* SPDX-License-Identifier: MIT */
/*
 * The executables and libraries that targets have mapped.
 *
 * A worker has one cache. What is learnt about a file, misses included, serves every process of the
 * same user that maps it. Anything here may block for ever on a dead mount.
 */
#pragma once

#include "bpf/rule.h"
#include "node/process/target.h"
#include "node/symbols/returns.h"
#include "protocol/stack.h"

struct module;
struct module_cache;

/** A module in one process. It lasts until module_cache_trim(), which runs between samples. */
struct loaded_module {
	struct module *module;
	uint64_t bias; /* a process address less the ELF address */
};

/** Where a symbol or a section lies in the process. */
struct extent {
	uint64_t address;
	uint64_t size;
};

enum symbol_kind {
	SYMBOL_OBJECT = 0,
	SYMBOL_FUNCTION = 1,
	SYMBOL_VARIABLE = 2, /* an object that can change; much quicker to find missing */
};

int module_cache_create(struct error *err, struct module_cache **ret);
void module_cache_destroy(struct module_cache *cache);
DEFINE_CLEANUP(struct module_cache, module_cache_destroy)

/** Forget everything if the cache has outgrown its limits. Call it between samples. */
void module_cache_trim(struct module_cache *cache);

/** Changes whenever the cache forgets, for those who keep a loaded_module between samples. */
uint64_t module_cache_epoch(const struct module_cache *cache);

/**
 * The module behind @mapping, which is an executable mapping of @target.
 *
 * Return: 0, -ENOEXEC if it is not an ELF file for this CPU, or as target_open_mapping().
 */
int module_load(struct module_cache *cache, struct target *target, const struct mapping *mapping,
		struct loaded_module *ret);

/**
 * The module whose base name starts with @prefix, such as "libtorch_cpu.so", among the mappings as
 * last listed.
 *
 * Return: 0, -ENOENT if there is none, or as target_mappings() and module_load().
 */
int module_load_named(struct module_cache *cache, struct target *target, const char *prefix,
		      struct loaded_module *ret);

/**
 * Find the symbol with the mangled name @name, in .dynsym or else .symtab, local ones included.
 *
 * Return: 0 or -ENOENT.
 */
int module_find_symbol(const struct loaded_module *loaded, const char *name, enum symbol_kind kind,
		       struct extent *ret);

/** Find the loaded section @name, such as ".bss". Return: 0 or -ENOENT. */
int module_find_section(const struct loaded_module *loaded, const char *name, struct extent *ret);

/** Find in DWARF the offset and size of @path, as in "ncclComm.rank". Return: 0 or -ENOENT. */
int module_find_member(const struct loaded_module *loaded, const char *path, struct extent *ret);

/** A place where a USDT probe fires, with process addresses. */
struct usdt_site {
	uint64_t address;
	uint64_t semaphore; /* or 0 */
	char arguments[256];
};

/** Find the @nth site, from 0, of the probe @name, as "provider:probe". Return: 0 or an errno. */
int module_find_usdt(const struct loaded_module *loaded, const char *name, uint64_t nth,
		     struct usdt_site *ret);

/** As returns_find(), for the @function that module_find_symbol() gave. */
uint32_t module_find_returns(const struct loaded_module *loaded, const struct extent *function,
			     uint64_t ret[RETURNS_MAX]);

/* The rest take ELF addresses. */

/** The rule for the instruction at @address. Return: 0, -ENOENT if it has none, or an errno. */
int module_find_rule(struct module *module, uint64_t address, struct unwind_rule *ret);

/**
 * Where the function that makes a call at @address starts, and how far its frame pointer is above
 * its stack pointer. Return: 0, or a negative errno if that cannot be told.
 */
int module_measure_frame(struct module *module, uint64_t address, struct extent *ret);

/** Say that module_describe() will be asked about @address: all that are wanted take one pass. */
void module_want(struct module *module, uint64_t address);

/**
 * The frames at @address, inlined calls first, with no module path. They last as the module does.
 *
 * Return: how many, or 0 if the file could not be parsed.
 */
uint32_t module_describe(struct module *module, uint64_t address, const struct frame **ret);
