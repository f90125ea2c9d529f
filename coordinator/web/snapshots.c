// SPDX-License-Identifier: MIT
#include "coordinator/web/snapshots.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "protocol/capture_file.h"

static int read_whole(int fd, char **ret, size_t *ret_size)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return file_read(AT_FDCWD, path, CAPTURE_FILE_BYTES_MAX, ret, ret_size);
}

static void keep_newest(struct snapshots *snapshots, size_t count)
{
	while (snapshots->count > count) {
		struct snapshot *oldest = &snapshots->items[--snapshots->count];

		json_decref(oldest->entry);
		free(oldest->bytes);
	}
}

void snapshots_deinit(struct snapshots *snapshots)
{
	keep_newest(snapshots, 0);
}

int snapshots_add(struct snapshots *snapshots, int entry_fd, int capture_fd)
{
	_cleanup_(freep) char *text = NULL, *bytes = NULL;
	size_t size = 0, staying = 0;
	int failure = read_whole(entry_fd, &text, NULL) ?: read_whole(capture_fd, &bytes, &size);
	json_t *entry = failure ? NULL : json_loads(text, 0, NULL);

	if (!entry)
		return failure ?: -ENOMEM;
	for (size_t total = size; staying < snapshots->count && staying < SNAPSHOTS_MAX - 1 &&
				  (total += snapshots->items[staying].size) <= SNAPSHOTS_BYTES_MAX;)
		staying++;
	keep_newest(snapshots, staying);
	memmove(snapshots->items + 1, snapshots->items, staying * sizeof(*snapshots->items));
	snapshots->items[0] = (struct snapshot){ entry, take_ptr(bytes), size };
	snapshots->count++;
	return 0;
}

const struct snapshot *snapshots_find(const struct snapshots *snapshots, const char *id)
{
	for_each_item(snapshot, &snapshots->items[0], snapshots->count)
		if (text_equal(json_string_value(json_object_get(snapshot->entry, "id")) ?: "", id))
			return snapshot;
	return NULL;
}
