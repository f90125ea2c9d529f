/* SPDX-License-Identifier: MIT */
/* Ranks given by hand, with --rank-map, for a job whose launcher is not known. */
#pragma once

#include "protocol/codec.h"

#define RANK_MAP_ENTRIES_MAX (1 << 18)

struct rank_map_entry {
	const char *host; /* "" if the map names no hosts */
	uint32_t pid;
	uint32_t rank;
};

struct rank_map {
	struct rank_map_entry *entries;
	uint32_t entry_count;
	uint32_t world_size;
};

extern const struct codec_type rank_map_codec;

/** True if @entry is for @host. Case does not count, nor a domain that only one of them has. */
bool rank_map_entry_is_on(const struct rank_map_entry *entry, const char *host);
