// SPDX-License-Identifier: MIT
#include "protocol/rank_map.h"

#include <string.h>
#include <sys/param.h>

/* clang-format off */
static const struct codec_type entry_codec = CODEC_TYPE(rank_map_entry,
	CODEC_TEXT(1, rank_map_entry, host),
	CODEC_UINT(2, rank_map_entry, pid),
	CODEC_UINT(3, rank_map_entry, rank));

const struct codec_type rank_map_codec = CODEC_TYPE(rank_map,
	CODEC_ARRAY(1, rank_map, entries, entry_count, entry_codec, RANK_MAP_ENTRIES_MAX),
	CODEC_UINT(2, rank_map, world_size));
/* clang-format on */

bool rank_map_entry_is_on(const struct rank_map_entry *entry, const char *host)
{
	size_t shared = MIN(strlen(entry->host), strlen(host));
	const char *rest = entry->host[shared] ? entry->host + shared : host + shared;

	return !entry->host[0] ||
	       (!strncasecmp(entry->host, host, shared) && (!*rest || *rest == '.'));
}
