// SPDX-License-Identifier: MIT
#include "node/symbols/debug_file.h"

#include <fcntl.h>
#include <limits.h>

#include "base/text.h"

#define DEBUG_ROOT "/usr/lib/debug"

static int open_by_build_id(const struct target *target, const char *id, bool on_host)
{
	char path[PATH_MAX];

	if (strlen(id) < 3 || id[strspn(id, "0123456789abcdef")])
		return -ENOENT;
	snprintf(path, sizeof(path), DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
	if (!on_host)
		return target_open_path(target, path);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_code(-errno) : fd;
}

int debug_file_open(const struct target *target, const struct debug_file_clues *clues, int place)
{
	static const struct {
		const char *before, *after;
	} folders[] = { { "", "" }, { "", ".debug/" }, { DEBUG_ROOT, "" } };
	const char *name = text_basename(clues->path);
	char path[PATH_MAX];

	if (place < 2)
		return open_by_build_id(target, clues->build_id, place == 1);
	place -= 2;
	if (!*clues->link || strchr(clues->link, '/') || (!place && text_equal(clues->link, name)))
		return -ENOENT;
	snprintf(path, sizeof(path), "%s%.*s%s%s", folders[place].before, (int)(name - clues->path),
		 clues->path, folders[place].after, clues->link);
	return target_open_path(target, path);
}
