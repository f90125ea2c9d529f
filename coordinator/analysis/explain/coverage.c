// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/coverage.h"

#include <sys/param.h>

#include "base/hash.h"

#define NAMED_HOSTS_MAX 3

struct gap_list {
	struct arena *arena;
	struct index index;
	struct gap *gaps;
	uint32_t count;
};

const char *coverage_describe(const struct rank_table *table, enum rank_visibility visibility)
{
	static const char *const reasons[VISIBILITY_COUNT] = {
		[VISIBILITY_SEEN] = "no stack could be read",
		[VISIBILITY_EXITED] = "has exited, though its launcher still runs",
		[VISIBILITY_VANISHED] = "exited during the capture",
		[VISIBILITY_DENIED] = "may not be read",
		[VISIBILITY_BLOCKED] = "reading the process did not return in time",
		[VISIBILITY_FAILED] = "could not be read",
		[VISIBILITY_HOST_SILENT] = "the host did not answer",
		[VISIBILITY_NOT_FOUND] = "no process found, and no proof that it has exited",
		[VISIBILITY_NO_HOST] = "not on any host that was looked at",
	};

	if (visibility == VISIBILITY_NO_HOST && table->capture->info.source == CAPTURE_LOG)
		return "logged nothing";
	if (visibility == VISIBILITY_FAILED && table->capture->info.source == CAPTURE_LOG)
		return "logged nothing that says where it was";
	if (visibility == VISIBILITY_NO_HOST && table->capture->info.source == CAPTURE_DUMPS)
		return "no dump";
	return reasons[visibility];
}

static void add_gaps(struct gap_list *list, const struct gap *gaps, uint32_t count)
{
	for_each_item(gap, gaps, count)
		if (list->count < VERDICT_GAPS_MAX &&
		    index_add(&list->index, list->arena, hash_text(0, gap->what)) == list->count)
			arena_push(list->arena, list->gaps, list->count, *gap);
}

/* The hosts that share a gap. */
struct host_gap {
	const struct gap *gap;
	const char *names;
	uint32_t host_count;
};

static void add_host_gaps(struct gap_list *list, const struct capture *capture)
{
	struct index index = { 0 };
	struct host_gap shared[VERDICT_GAPS_MAX] = { 0 };

	for_each_item(host, capture->hosts, capture->host_count) {
		for_each_item(gap, host->gaps, host->gap_count) {
			uint32_t number = index_add(&index, list->arena, hash_text(0, gap->what));

			if (number >= VERDICT_GAPS_MAX ||
			    shared[number].host_count++ >= NAMED_HOSTS_MAX)
				continue;
			shared[number].names =
				shared[number].gap ? arena_printf(list->arena, "%s, %s",
								  shared[number].names, host->name)
						   : host->name;
			shared[number].gap = gap;
		}
	}
	for (const struct host_gap *item = shared; item < shared + VERDICT_GAPS_MAX && item->gap;
	     item++) {
		struct gap named = *item->gap;
		const char *more = item->host_count > NAMED_HOSTS_MAX
					   ? arena_printf(list->arena, " and %u more",
							  item->host_count - NAMED_HOSTS_MAX)
					   : "";

		if (*item->names)
			named.what = arena_printf(list->arena, "%s%s: %s", item->names, more,
						  named.what);
		add_gaps(list, &named, 1);
	}
}

uint32_t capture_distinct_gaps(const struct capture *capture, struct arena *arena, struct gap **ret)
{
	struct gap_list list = { .arena = arena };

	add_gaps(&list, capture->info.gaps, capture->info.gap_count);
	add_host_gaps(&list, capture);
	for_each_item(process, capture->processes, capture->process_count)
		if (process->sample_count &&
		    process->samples[process->sample_count - 1].status != SAMPLE_EXITED)
			add_gaps(&list, process->samples[process->sample_count - 1].gaps,
				 process->samples[process->sample_count - 1].gap_count);
	*ret = list.gaps;
	return list.count;
}

static void measure_rounds(const struct rank_table *table, struct verdict *verdict)
{
	int64_t earliest_ns = INT64_MAX, latest_ns = INT64_MIN;
	uint32_t last_round = 0;

	for_each_item(entry, table->ranks, table->rank_count) {
		if (!entry->last)
			continue;
		last_round = MAX(last_round, entry->last->round);
		verdict->round_count = MAX(verdict->round_count, entry->process->sample_count);
		verdict->has_stacks |= entry->last->thread_count > 0;
		verdict->has_recorder |= entry->last->recorder != NULL;
	}
	for_each_item(entry, table->ranks, table->rank_count) {
		if (!entry->last || entry->last->round != last_round)
			continue;
		/* Halved, so that no times, however wild, can overflow. */
		int64_t time_ns = entry->last->time_ns / 2 - entry->host->clock_offset_ns / 2;

		earliest_ns = MIN(earliest_ns, time_ns);
		latest_ns = MAX(latest_ns, time_ns);
	}
	if (earliest_ns > latest_ns)
		return;
	verdict->spread_ns = 2 * MIN(latest_ns - earliest_ns, INT64_MAX / 2);
	if (table->capture->info.source == CAPTURE_LIVE)
		verdict->end_ns = 2 * MIN(MAX(latest_ns, 0), INT64_MAX / 2);
}

void coverage_explain(const struct rank_table *table, struct verdict *verdict)
{
	struct rankset sets[VISIBILITY_COUNT] = { 0 };
	struct arena *arena = &verdict->arena;

	verdict->world_size = table->rank_count;
	verdict->seen_count = table->seen_count;
	for (uint32_t rank = 0; rank < table->rank_count; rank++)
		if (table->ranks[rank].visibility != VISIBILITY_SEEN)
			rankset_append(&sets[table->ranks[rank].visibility], arena, rank);
	for (enum rank_visibility visibility = 0; visibility < VISIBILITY_COUNT; visibility++)
		if (sets[visibility].range_count)
			arena_push(arena, verdict->absences, verdict->absence_count,
				   (struct absence){ sets[visibility],
						     coverage_describe(table, visibility),
						     visibility == VISIBILITY_EXITED });
	for_each_item(host, table->capture->hosts, table->capture->host_count)
		verdict->host_count += host->status == HOST_ANSWERED;
	measure_rounds(table, verdict);
	verdict->gap_count = capture_distinct_gaps(table->capture, arena, &verdict->gaps);
}
