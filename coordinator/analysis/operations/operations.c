// SPDX-License-Identifier: MIT
#include "coordinator/analysis/operations/operations.h"

#include "coordinator/analysis/operations/from_nccl_counters.h"
#include "coordinator/analysis/operations/from_nccl_plugin.h"
#include "coordinator/analysis/operations/from_nccl_steps.h"
#include "coordinator/analysis/operations/from_recorder.h"

/* Where the operations that run on GPUs are taken from. The others are always the recorder's. */
enum gpu_source {
	SOURCE_RECORDER,
	SOURCE_NCCL_PLUGIN,
	SOURCE_NCCL_COUNTERS,
};

/*
 * The Flight Recorder has the names that the user knows, so it stands unless a GPU is seen inside
 * something that it lacks: a graph's replay, or a call that bypassed PyTorch. NCCL's counters know
 * least. Ranks are not read at one instant, so NCCL's numbers compare only while they stand still.
 */
static enum gpu_source choose_source(const struct operations *operations)
{
	bool is_recorded = false, is_missed = false, has_stepped = false, has_launched = false;

	for (uint32_t rank = 0; rank < operations->table->rank_count; rank++) {
		const struct rank_operations *own = &operations->ranks[rank];
		const struct thread_chain *chain = &operations->chains[rank];
		bool has_one = awaited_is_on_gpu(&own->awaited) && !chain_is_stuck(chain);

		is_recorded |= has_one;
		is_missed |= progress_is_running(nccl_members_latest(operations->table, rank)) &&
			     !chain_is_stuck(chain) &&
			     (!has_one || own->awaited.operation->kind == OPERATION_BATCH);
		has_stepped |= own->first.gpu_steps != own->last.gpu_steps;
		has_launched |= own->first.launches && own->first.launches != own->last.launches;
	}
	if (is_missed && operations->members.is_sound && !has_stepped)
		return SOURCE_NCCL_PLUGIN;
	return is_recorded || has_stepped || has_launched ? SOURCE_RECORDER : SOURCE_NCCL_COUNTERS;
}

int operations_init(struct operations *operations, const struct rank_table *table,
		    const struct thread_chain *chains, struct arena *lasting)
{
	struct rank_operations *ranks =
		arena_new(table->arena, struct rank_operations, table->rank_count + 1);

	*operations = (struct operations){ .table = table, .chains = chains, .ranks = ranks };
	if (!ranks)
		return -ENOMEM;
	nccl_members_init(&operations->members, table);
	nccl_links_init(&operations->links, &operations->members, chains);
	for_each_item(link, operations->links.stopped, operations->links.stopped_count)
		ranks[stopped_link_held_rank(link)].is_at_stopped_link = true;
	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		rank_table_prefetch(table, rank);
		nccl_counters_read_marks(table, rank, &ranks[rank]);
		recorder_read(table, rank, &chains[rank], &ranks[rank]);
		nccl_plugin_read_marks(table, rank, &ranks[rank]);
		nccl_steps_read_marks(table, rank, &ranks[rank]);
	}

	enum gpu_source source = choose_source(operations);

	if (source == SOURCE_NCCL_COUNTERS)
		nccl_counters_read_groups(table, chains, lasting, ranks);
	if (source == SOURCE_NCCL_PLUGIN)
		nccl_plugin_read_groups(&operations->members, lasting, ranks);
	process_groups_init(&operations->groups, table, ranks);
	for (uint32_t rank = 0; rank < table->rank_count && !table->arena->failed; rank++) {
		if (source == SOURCE_RECORDER)
			recorder_skip_stale(table, chains, &operations->groups, ranks, rank);
		nccl_plugin_read_start(&operations->members, rank, lasting, &ranks[rank]);
		nccl_steps_read_start(table, &operations->links, &operations->groups, rank,
				      &ranks[rank]);
	}
	return table->arena->failed ? -ENOMEM : 0;
}
