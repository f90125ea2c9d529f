/* SPDX-License-Identifier: MIT */
/* The snapshots that were taken through the page, kept in memory so that they can be looked at. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define SNAPSHOTS_MAX 32
#define SNAPSHOTS_BYTES_MAX (256 << 20) /* the oldest go; the newest is always kept */

struct snapshot {
	json_t *entry; /* as the history lists one, but with text for its "id" */
	char *bytes;   /* of the capture's file */
	size_t size;
};

/** Starts zeroed. */
struct snapshots {
	struct snapshot items[SNAPSHOTS_MAX]; /* newest first */
	size_t count;
};

void snapshots_deinit(struct snapshots *snapshots);

/** Keep what the two files hold, and drop the oldest to make room. Return: 0 or a negative errno.
 */
int snapshots_add(struct snapshots *snapshots, int entry_fd, int capture_fd);

/** The one with @id, or NULL. */
const struct snapshot *snapshots_find(const struct snapshots *snapshots, const char *id);
