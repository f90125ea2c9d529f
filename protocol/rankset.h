/* SPDX-License-Identifier: MIT */
/* A set of ranks, as ranges. */
#pragma once

#include "protocol/recorder.h"

struct rank_range {
	uint32_t first;
	uint32_t last;
};

struct rankset {
	struct rank_range *ranges; /* ascending and apart, unless they were decoded from a peer */
	uint32_t range_count;
};

extern const struct codec_type rankset_codec;

/**
 * Add @rank, which must be no lower than any rank in @set, to a set that started empty.
 *
 * A failure shows in @arena->failed.
 */
void rankset_append(struct rankset *set, struct arena *arena, uint32_t rank);

/** The set of @count ranks that are in any order and may repeat. */
struct rankset rankset_of(struct arena *arena, const uint32_t *ranks, size_t count);

/** True if the ranges are ascending, apart and below RANKS_MAX. */
bool rankset_is_valid(const struct rankset *set);

bool rankset_contains(const struct rankset *set, uint32_t rank);
uint32_t rankset_size(const struct rankset *set);

/** As in "0-135,144-511". What does not fit @width columns is counted: "0,8,16,+61 more". */
const char *rankset_text(const struct rankset *set, struct arena *arena, size_t width);

/** The set of the ranks in @count ranges that are in any order and may overlap. Sorts @ranges. */
struct rankset rankset_of_ranges(struct arena *arena, struct rank_range *ranges, size_t count);
