// SPDX-License-Identifier: MIT
#include "coordinator/report/gzip.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

#define WITH_GZIP_HEADER 16
#define MEMORY_LEVEL 8

const uint8_t *gzip_bytes(struct arena *arena, const void *bytes, size_t size, size_t *ret_size)
{
	z_stream stream = { .next_in = bytes, .avail_in = size };

	*ret_size = 0;
	if (size > INT_MAX ||
	    deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER,
			 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
		arena->failed = true;
		return NULL;
	}
	stream.avail_out = deflateBound(&stream, size);

	uint8_t *result = arena_alloc(arena, stream.avail_out, 1);

	stream.next_out = result;
	arena->failed |= !result || deflate(&stream, Z_FINISH) != Z_STREAM_END;
	*ret_size = arena->failed ? 0 : stream.total_out;
	deflateEnd(&stream);
	return arena->failed ? NULL : result;
}
