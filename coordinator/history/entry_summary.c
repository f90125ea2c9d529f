// SPDX-License-Identifier: MIT
#include "coordinator/history/entry_summary.h"

#include "base/text.h"

static const char *gpu_of(const struct process *process)
{
	const struct gpu_state *state = NULL;

	for_each_item(sample, process->samples, process->sample_count)
		state = sample->gpu ?: state;
	return state && state->device_count == 1 ? state->devices->address : "";
}

static struct rank_location location_of(const struct capture *capture, uint32_t rank)
{
	for_each_item(process, capture->processes, capture->process_count) {
		if (process->role == PROCESS_RANK && process->rank == rank)
			return (struct rank_location){ capture->hosts[process->host].name,
						       gpu_of(process), rank, process };
	}
	for_each_item(host, capture->hosts, capture->host_count) {
		if (rankset_contains(&host->ranks, rank))
			return (struct rank_location){ host->name, "", rank, NULL };
	}
	return (struct rank_location){ "", "", rank, NULL };
}

void entry_summary_locate(const struct capture *capture, const struct rankset *ranks,
			  struct rank_locations *ret)
{
	uint32_t count = rankset_size(ranks);

	ret->count = 0;
	if (count > RANK_LOCATIONS_MAX || count == capture->info.job.world_size)
		return;
	for_each_item(range, ranks->ranges, ranks->range_count) {
		for (uint32_t rank = range->first; rank <= range->last; rank++) {
			ret->items[ret->count] = location_of(capture, rank);
			ret->count += *ret->items[ret->count].host != '\0';
		}
	}
}

static const char *list_hosts(const struct rank_locations *locations, struct arena *arena)
{
	const char *list = "";

	for_each_item(location, &locations->items[0], locations->count) {
		const struct rank_location *first = locations->items;

		while (!text_equal(first->host, location->host))
			first++;
		if (first == location)
			list = arena_printf(arena, "%s%s%s", list, *list ? "," : "",
					    location->host);
	}
	return list;
}

static void list_pods(const struct rank_locations *locations, struct arena *arena,
		      struct history_entry *entry)
{
	entry->pods = NULL;
	entry->pod_count = 0;
	for_each_item(location, &locations->items[0], locations->count) {
		const struct process *process = location->process;
		bool is_new = process && *process->pod;

		for_each_item(pod, entry->pods, entry->pod_count)
			is_new = is_new && !text_equal(pod->name, process->pod);
		if (is_new)
			arena_push(arena, entry->pods, entry->pod_count,
				   (struct culprit_pod){ process->pod, process->pod_uid,
							 process->container });
	}
}

/* The ranks at which waits end, if they are few: with no time to go by, they are only suspects. */
static struct rankset awaited_ranks(struct verdict *verdict)
{
	uint32_t ranks[RANK_LOCATIONS_MAX], count = 0;

	for_each_item(finding, verdict->findings, verdict->finding_count) {
		if (finding->cycle_length)
			continue;
		if (count + rankset_size(&finding->ranks) > RANK_LOCATIONS_MAX)
			return (struct rankset){ 0 };
		for_each_item(range, finding->ranks.ranges, finding->ranks.range_count) {
			for (uint32_t rank = range->first; rank <= range->last; rank++)
				ranks[count++] = rank;
		}
	}
	return rankset_of(&verdict->arena, ranks, 2 * count <= verdict->seen_count ? count : 0);
}

void entry_summary_fill(const struct capture *capture, struct verdict *verdict,
			struct history_entry *entry)
{
	struct rank_locations locations;

	entry_summary_locate(capture, &verdict->culprits, &locations);
	entry->time_ns = entry->time_ns ?: capture->info.start_ns;
	entry->job = capture->info.job;
	entry->status = verdict_status_name(verdict->status);
	entry->cause = cause_name(verdict->cause);
	entry->confidence = confidence_name(verdict->confidence);
	entry->summary = verdict->summary;
	entry->culprits = verdict->culprits;
	entry->hosts = list_hosts(&locations, &verdict->arena);
	list_pods(&locations, &verdict->arena, entry);
	entry->seen_count = verdict->seen_count;
	entry->world_size = verdict->world_size;
	if (entry->kind == HISTORY_SAMPLE)
		entry->awaited = awaited_ranks(verdict);
}
