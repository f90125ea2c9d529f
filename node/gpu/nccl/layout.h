/* SPDX-License-Identifier: MIT */
/*
 * Where one loaded copy of NCCL keeps what is read of it. Its structs change with each release, so
 * their layout comes from the library's DWARF or, if that is stripped, from a table of releases.
 * Anything here may block for ever.
 *
 * PyPI's wheels have DWARF up to 2.32.3, and scripts/nccl_layout.py derives the table from them.
 */
#pragma once

#include "node/symbols/module.h"

#define NCCL_VERSION(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define NCCL_COPIES_MAX 4 /* in one process; further ones are not read */
#define NCCL_LIST_SLOTS_MAX 4096
#define NCCL_IN_PROGRESS 7

/** @result, an ncclResult_t, if it is an error; or 0. */
static inline uint32_t nccl_error_of(uint64_t result)
{
	return result == NCCL_IN_PROGRESS ? 0 : result;
}

enum nccl_member {
#define MEMBER(constant, ...) NCCL_##constant,
#include "node/gpu/nccl/members.inc"
#undef MEMBER
	NCCL_MEMBER_COUNT
};

enum nccl_part {
	NCCL_PART_COUNTS = 1 << 0,
	NCCL_PART_LINKS = 1 << 1,
	NCCL_PART_PROGRESS = 1 << 2,
	NCCL_PART_SOCKET_NAMES = 1 << 3,
	NCCL_PART_VERBS_NAMES = 1 << 4,
};

struct nccl_place {
	uint32_t offset;
	uint32_t size; /* 0 if the release lacks the member */
};

struct nccl_layout {
	uint64_t list; /* the address of the pointer to the list that RAS keeps */
	uint64_t list_size;
	uint64_t socket_adapters; /* the address of that array, or 0 */
	uint64_t verbs_adapters;
	struct nccl_place members[NCCL_MEMBER_COUNT];
	uint32_t parts; /* the enum nccl_part bits of those that are whole */
};

/** The code of each library that holds NCCL, among the mappings as last listed. Return: how many.
 */
uint32_t nccl_find_copies(struct module_cache *modules, struct target *target,
			  const struct mapping *ret[NCCL_COPIES_MAX]);

/** The release of @library, as NCCL_VERSION() gives it; or 0. */
uint32_t nccl_find_version(struct target *target, const struct loaded_module *library);

/** Return: 0, or -ENOENT if @library is stripped or older than 2.24. */
int nccl_layout_from_dwarf(const struct loaded_module *library, struct nccl_layout *ret);

/**
 * The same for a stripped library of the release @version, whose .bss is @variables. A row of the
 * table is taken only if a communicator of the process fits it.
 *
 * Return: 0, -ENOENT if the table lacks the release, or -EAGAIN if no communicator was found.
 */
int nccl_layout_from_table(struct target *target, uint32_t version, struct extent variables,
			   struct nccl_layout *ret);

/** Find the tables of adapters for @layout, if @library has symbols. */
void nccl_layout_find_adapters(const struct loaded_module *library, struct nccl_layout *layout);

/**
 * Read the members @first to @last of the struct at @address into their places in @ret. A member of
 * over 8 bytes gives its address, and one that the release lacks gives 0.
 *
 * Return: as target_read().
 */
int nccl_read_members(struct target *target, const struct nccl_layout *layout, uint64_t address,
		      enum nccl_member first, enum nccl_member last,
		      uint64_t ret[NCCL_MEMBER_COUNT]);
