/* SPDX-License-Identifier: MIT */
/* The layout of a struct, from DWARF. */
#pragma once

#include "node/symbols/image.h"

/**
 * Find the member that @path names as "struct.member", or the whole of "struct".
 *
 * With "net.cc:" in front, only units with that in their name are searched. That is far faster for
 * a struct that few units have.
 * Return: 0 or -ENOENT.
 */
int members_find(struct image *image, const char *path, uint64_t *ret_offset, uint64_t *ret_size);
