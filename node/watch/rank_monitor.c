// SPDX-License-Identifier: MIT
#include "node/watch/rank_monitor.h"

#include "base/file.h"
#include "node/collectives/layout.h"
#include "node/process/procfs.h"

#define YOUNG_S 120	  /* for so long, PyTorch is looked for at every reading */
#define RECHECK_S 30	  /* and then this often, as are new recorders in a stripped library */
#define TORCH_SIGHTINGS 2 /* its libraries are loaded one after another */

int rank_monitor_init(struct rank_monitor *monitor, uint32_t pid, uint64_t start_ticks)
{
	*monitor = (struct rank_monitor){ 0 };
	return target_create(pid, start_ticks, NULL, &monitor->target);
}

void rank_monitor_deinit(struct rank_monitor *monitor, const struct rank_monitor_tools *tools)
{
	timeout_probes_retire(tools->probes, &monitor->probes);
	stack_position_deinit(&monitor->position, tools->positions);
	target_destroy(monitor->target);
}

static void look_for_libraries(struct rank_monitor *monitor, const struct rank_monitor_tools *tools)
{
	const struct mappings *mappings;

	if (target_refresh_mappings(monitor->target) || target_mappings(monitor->target, &mappings))
		return;

	bool has_torch = mappings_find_library(mappings, NAME_PYTORCH_OBJECT);

	monitor->is_mpi = !has_torch && mappings_find_library(mappings, NAME_MPI_OBJECT);
	if (!has_torch)
		return;
	monitor->has_torch = true;
	monitor->torch_sightings++;
	monitor->needs_log =
		!tools->probes || !timeout_probes_attach(tools->probes, tools->modules,
							 monitor->target, &monitor->probes);
}

/* A host that has run ahead issues nothing while its GPU catches up. Only then is this read. */
static bool has_finished_more(struct rank_monitor *monitor)
{
	uint64_t before = monitor->finishes;

	monitor->finishes = 0;
	for_each_item(place, &monitor->places.items[0], monitor->places.count)
		monitor->finishes += layout_peek_finishes(monitor->target, place->address);
	return before && monitor->finishes && monitor->finishes != before;
}

static void read_counter(struct rank_monitor *monitor, const struct rank_monitor_tools *tools)
{
	struct recorder_places places;
	struct ring_state state;
	uint64_t total = 0;
	bool has_counter = false;

	if ((!monitor->has_counter || !monitor->places.searched ||
	     monitor->age_s % RECHECK_S == 0) &&
	    !locate_recorders(&monitor->locator, tools->modules, monitor->target, &places))
		monitor->places = places;
	for_each_item(place, &monitor->places.items[0], monitor->places.count) {
		if (layout_peek(monitor->target, place->address, &state)) {
			has_counter = true;
			total += state.issued + state.epoch;
		}
	}
	if (!has_counter)
		return;
	monitor->has_moved = !monitor->has_counter || total != monitor->issued;
	if (monitor->has_moved)
		monitor->finishes = 0;
	else
		monitor->has_moved = has_finished_more(monitor);
	monitor->has_counter = true;
	monitor->issued = total;
}

static bool is_stopped(const struct target *target)
{
	struct procfs_stat stat;

	return !procfs_read_stat(target->proc_fd, 0, &stat) && stat.state == 'T';
}

bool rank_monitor_read(struct rank_monitor *monitor, const struct rank_monitor_tools *tools)
{
	char text[128];
	ssize_t length = file_read_start(monitor->target->proc_fd, "schedstat", text, sizeof(text));

	if (length < 0 && file_read_start(monitor->target->proc_fd, "stat", text, sizeof(text)) < 0)
		return false;

	/* On a kernel that does not count it, this never moves, and so never counts as stalled. */
	uint64_t cpu_ns = length > 0 ? strtoull(text, NULL, 10) : 0;

	pause_tracker_note(&monitor->main_thread, cpu_ns != monitor->main_cpu_ns);
	monitor->is_stopped = cpu_ns == monitor->main_cpu_ns && is_stopped(monitor->target);
	monitor->main_cpu_ns = cpu_ns;
	monitor->has_moved = false;
	if (monitor->is_blocked)
		return true;
	if (monitor->torch_sightings < TORCH_SIGHTINGS &&
	    (monitor->age_s < YOUNG_S || monitor->age_s % RECHECK_S == 0))
		look_for_libraries(monitor, tools);
	if (monitor->torch_sightings)
		read_counter(monitor, tools);
	monitor->age_s++;
	return true;
}

bool rank_monitor_read_position(struct rank_monitor *monitor,
				const struct rank_monitor_tools *tools)
{
	bool has_run = !monitor->main_thread.pause_s || !monitor->main_cpu_ns;

	return has_run && !monitor->is_blocked &&
	       stack_position_read(&monitor->position, tools->positions, monitor->target);
}
