/* SPDX-License-Identifier: MIT */
/*
 * NCCL's communicators, read from a process's memory. The layout of struct ncclComm changes with
 * each release, so it comes from the library's own DWARF. Anything here may block for ever.
 */
#pragma once

#include "node/symbols/module.h"
#include "protocol/gpu.h"

#define NCCL_VERSION(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define NCCL_IN_PROGRESS 7

enum nccl_member {
	NCCL_HASH,
	NCCL_RANK,
	NCCL_SIZE,
	NCCL_LAUNCHED,
	NCCL_BUS_ID,
	NCCL_KERNELS,
	NCCL_ERROR,
	NCCL_GRAPHS,
	NCCL_MEMBER_COUNT
};

struct nccl_layout {
	uint64_t list; /* the address of the pointer to the list that RAS keeps */
	uint64_t list_size;
	struct extent members[NCCL_MEMBER_COUNT]; /* offsets; of size 0 if the release lacks one */
};

/** @result, an ncclResult_t, if it is an error; or 0. */
static inline uint32_t nccl_error_of(uint64_t result)
{
	return result == NCCL_IN_PROGRESS ? 0 : result;
}

/** The code of the library that holds NCCL, among the mappings as last listed; or NULL. */
const struct mapping *nccl_mapping(const struct mappings *mappings);

/** Return: 0, or -ENOENT if @library is stripped or older than 2.24. */
int nccl_find_layout(const struct loaded_module *library, struct nccl_layout *ret);

/** The release of @library, as NCCL_VERSION() gives it; or 0. */
uint32_t nccl_find_version(struct target *target, const struct loaded_module *library);

/**
 * Add the communicators to @state, and a device with only its address for each GPU they use.
 *
 * Return: 0, -E2BIG if some were left out, or as target_read().
 */
int nccl_read(struct target *target, const struct nccl_layout *layout, struct arena *arena,
	      struct gpu_state *state);
