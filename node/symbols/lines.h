/* SPDX-License-Identifier: MIT */
/* Source lines and inlined calls, from DWARF. */
#pragma once

#include "node/symbols/line_table.h"
#include "protocol/stack.h"

#define LINES_FRAMES_MAX 32 /* for one address */

struct line_site {
	Dwarf_Die unit;
	struct line_row row;
	bool is_located; /* some unit covers it */
};

/** A site for each of @addresses, or NULL. Ask for all at once: it reads each table once. */
struct line_site *lines_locate(struct image *image, const uint64_t *addresses, uint32_t count,
			       struct arena *arena);

/**
 * The frames at @site, innermost first: any inlined calls, then @function itself.
 *
 * Return: how many; always at least one, which without DWARF has only the name.
 */
uint32_t lines_describe(struct image *image, const struct line_site *site, const char *function,
			struct arena *arena, struct frame ret[LINES_FRAMES_MAX]);
