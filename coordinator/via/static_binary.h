/* SPDX-License-Identifier: MIT */
/* A build of hangdx that needs no libraries, and so can be copied to where there is none. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct static_binary {
	const char *path; /* NULL if there is none */
	const char *cpu;  /* as `uname -m` says it */
	size_t size;
};

/**
 * Take the file at @path. If that is NULL, take this program if it is static, or else what
 * `make static` has built beside it.
 *
 * Return: 0, or a negative errno if @path is given and does not serve.
 */
int static_binary_find(const char *path, struct arena *arena, struct error *err,
		       struct static_binary *ret);
