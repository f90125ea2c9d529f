// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/rank_log.h"

#include "base/text.h"
#include "coordinator/analysis/thresholds.h"

struct excerpts process_logs(const struct process *process)
{
	for (uint32_t i = process ? process->sample_count : 0; i-- > 0;)
		if (process->samples[i].excerpts && process->samples[i].excerpts->log_count)
			return *process->samples[i].excerpts;
	return (struct excerpts){ 0 };
}

static bool is_same_log(const struct host *host, const struct log_excerpt *log,
			const struct rank_entry *other)
{
	struct excerpts others = process_logs(other->process);

	for_each_item(item, others.logs, others.log_count)
		if (other->host == host
			    ? item->file_id == log->file_id
			    : text_equal(item->path, log->path) && item->inode == log->inode)
			return true;
	return false;
}

bool rank_log_is_shared(const struct rank_table *table, uint32_t rank, const struct host *host,
			const struct log_excerpt *log)
{
	for_each_item(line, log->lines, log->line_count)
		if (!log_line_may_be_of(line, rank))
			return true;
	for (uint32_t other = 0; other < table->rank_count; other++)
		if (other != rank && is_same_log(host, log, &table->ranks[other]))
			return true;
	return false;
}

struct excerpts rank_logs(const struct rank_table *table, uint32_t rank)
{
	const struct rank_entry *entry = &table->ranks[rank];
	struct excerpts own =
		process_logs(entry->process ?: rank_table_next_child(table, rank, NULL));

	if (own.log_count || entry->visibility != VISIBILITY_EXITED)
		return own;
	for (uint32_t other = 0; other < table->rank_count; other++) {
		struct excerpts logs = process_logs(table->ranks[other].process);

		if (table->ranks[other].host != entry->host || !logs.log_count)
			continue;
		/* There are two at most, so those that are shared lie side by side. */
		for_each_item(log, logs.logs, logs.log_count)
			if (rank_log_is_shared(table, other, entry->host, log) && !own.log_count++)
				own.logs = (struct log_excerpt *)log;
		break;
	}
	return own;
}

const struct log_traceback *rank_log_traceback(const struct log_excerpt *log, uint32_t rank)
{
	const struct log_traceback *traceback = log->traceback;

	return traceback && traceback->frame_count && log_line_may_be_of(&traceback->error, rank) &&
			       traceback->lines_after <= TRACEBACK_LINES_AFTER_MAX
		       ? traceback
		       : NULL;
}
