/* SPDX-License-Identifier: MIT */
/*
 * An image's symbol tables: .dynsym, .symtab, and those of its debug file or MiniDebugInfo.
 *
 * They are scanned where they lie. Sorting libtorch's half a million symbols would cost more than
 * a whole capture does, and a stack asks for a few dozen.
 */
#pragma once

#include "node/symbols/image.h"

/** Find a defined symbol of @type (STT_OBJECT or STT_FUNC), at @start or above. Return: 0 or
 * -ENOENT. */
int symtab_find(struct image *image, const char *name, int type, uint64_t start, GElf_Sym *ret);

/**
 * Name the functions around @count sorted @addresses, in one pass; "" where there is none.
 *
 * Return: the names, in @arena, or NULL if it is full.
 */
const char **symtab_name_all(struct image *image, const uint64_t *addresses, uint32_t count,
			     struct arena *arena);

/** @name demangled, without parameters, symbol version or the compiler's suffixes. */
const char *symtab_display_name(const char *name, struct arena *arena);
