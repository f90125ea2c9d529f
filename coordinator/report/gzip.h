/* SPDX-License-Identifier: MIT */
/* The one compression that pprof and every browser read. */
#pragma once

#include "base/arena.h"

/** Compress @size bytes into @arena. Return: the result, or NULL with @arena->failed set. */
const uint8_t *gzip_bytes(struct arena *arena, const void *bytes, size_t size, size_t *ret_size);
