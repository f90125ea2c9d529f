/* SPDX-License-Identifier: MIT */
/* Source lines and inlined calls, from DWARF. */
#pragma once

#include "node/symbols/image.h"
#include "protocol/stack.h"

#define LINES_FRAMES_MAX 32 /* for one address */

/**
 * The frames at @address, innermost first: any inlined calls, then @function itself.
 *
 * Return: how many; always at least one, which without DWARF has only the name.
 */
uint32_t lines_describe(struct image *image, uint64_t address, const char *function,
			struct arena *arena, struct frame ret[LINES_FRAMES_MAX]);
