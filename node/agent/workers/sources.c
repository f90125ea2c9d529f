// SPDX-License-Identifier: MIT
#include "node/agent/workers/sources.h"

#include "node/collectives/collectives.h"
#include "node/excerpts/excerpts_source.h"
#include "node/gpu/gpu_source.h"
#include "node/gpu/probes/probes_source.h"
#include "node/inject/injection_source.h"
#include "node/process/last_run_source.h"
#include "node/process/threads_source.h"
#include "node/stacks/kernel.h"
#include "node/stacks/stacks_source.h"
#include "node/waits/traffic_source.h"
#include "node/waits/waits.h"

const struct evidence_source *const sources[] = {
	&threads_source,       /* first, since the others add to its threads */
	&early_waits_source,   /* all that is known if reading memory blocks */
	&kernel_stacks_source, /* likewise */
	&stacks_source,	       /* Python and native frames */
	&collectives_source,   /* the Flight Recorder */
	&waits_source,	       /* after the stacks, which say who waits for the GIL */
	&last_run_source,      /* likewise, for which threads run Python */
	&traffic_source,       /* bytes through sockets */
	&excerpts_source,      /* the source of all those frames, and the logs */
	&gpu_source,	       /* late, since a failed adapter can block it */
	&probes_source,	       /* for processes in which that has found the driver */
	&injection_source,     /* likewise, and it adds to their trace */
};

const size_t source_count = ARRAY_SIZE(sources);

_Static_assert(ARRAY_SIZE(sources) <= SOURCES_MAX, "raise SOURCES_MAX");
