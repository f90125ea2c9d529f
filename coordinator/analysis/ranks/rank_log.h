/* SPDX-License-Identifier: MIT */
/* What a rank has last written to its logs. */
#pragma once

#include "coordinator/analysis/ranks/rank_table.h"

/** The logs of @process as they were last read; or none. @process may be NULL. */
struct excerpts process_logs(const struct process *process);

/** The same for @rank. If it has exited, they are those of a child or a neighbour that it shared.
 */
struct excerpts rank_logs(const struct rank_table *table, uint32_t rank);

/** True if a rank other than @rank, which may be RANK_NONE, may write to @log of @host. */
bool rank_log_is_shared(const struct rank_table *table, uint32_t rank, const struct host *host,
			const struct log_excerpt *log);

static inline bool log_line_may_be_of(const struct log_line *line, uint32_t rank)
{
	return !line->tag || line->tag == rank + 1;
}

/** The traceback in @log, if that is recent and may be @rank's; or NULL. */
const struct log_traceback *rank_log_traceback(const struct log_excerpt *log, uint32_t rank);
