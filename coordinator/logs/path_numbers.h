/* SPDX-License-Identifier: MIT */
/* The ranks and attempts that the paths of a job's files give. */
#pragma once

#include "base/arena.h"

struct path_numbers {
	int64_t rank;	  /* negative if it gives none. That of torchrun's folders is local. */
	uint32_t attempt; /* from torchrun's folder attempt_N */
	bool has_attempt;
	size_t origin_length; /* so much of the path is the same for all files of one process */
};

struct path_numbers path_numbers_of_log(const char *path);

/** One of a set of files, each of which is from one rank. */
struct ranked_path {
	const char *path;
	const char *pattern; /* its name with "*" for each number */
	const char *problem; /* why it gives no rank, or NULL */
	uint32_t world_size; /* that its contents give, or 0 */
	uint32_t rank;
};

/**
 * Fill in the rest from the paths and the sizes. A rank is what a name calls so, as in "rank2", or
 * else the number in which the names of one pattern differ.
 */
void path_numbers_find_ranks(struct ranked_path **paths, size_t count, struct arena *arena);
