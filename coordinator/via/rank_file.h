/* SPDX-License-Identifier: MIT */
/* The file behind --rank-map: a line "RANK HOST PID" or "RANK PID" for each rank. */
#pragma once

#include "base/error.h"
#include "protocol/rank_map.h"

/** Read @path into @arena. The entries are in order of rank, and there is at least one. */
int rank_file_load(const char *path, struct arena *arena, struct error *err, struct rank_map *ret);

/* clang-format off */
/** A row for a command's flags. @path is a `const char *` lvalue. */
#define OPTION_RANK_MAP(path) \
	{ "rank-map", 0, "FILE", "A file with lines of RANK HOST PID, for a job whose launcher is not known", \
	  flag_text, &(path), NULL }
/* clang-format on */
