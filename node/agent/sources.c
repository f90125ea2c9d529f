// SPDX-License-Identifier: MIT
#include "node/agent/sources.h"

#include "node/agent/threads.h"

const struct evidence_source *const sources[] = {
	&threads_source, /* first, since the others add to its threads */
};

const size_t source_count = ARRAY_SIZE(sources);

_Static_assert(ARRAY_SIZE(sources) <= SOURCES_MAX, "raise SOURCES_MAX");
