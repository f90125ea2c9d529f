// SPDX-License-Identifier: MIT
#include "node/gpu/past_ranks.h"

#include "base/hash.h"
#include "node/gpu/devices.h"

static void note_rank(struct past_ranks *past, const struct past_rank *rank)
{
	for_each_item(known, &past->items[0], past->count) {
		if (known->job_name != rank->job_name || known->uid != rank->uid ||
		    known->rank != rank->rank)
			continue;
		if (known->pid != rank->pid || known->start_ticks != rank->start_ticks)
			*known = *rank;
		return;
	}
	if (past->count == PAST_RANKS_MAX)
		memmove(&past->items[0], &past->items[1], --past->count * sizeof(*rank));
	past->items[past->count++] = *rank;
}

void past_ranks_note(struct past_ranks *past, const struct selection *selection)
{
	for_each_item(process, selection->processes, selection->process_count)
		if (process->role == PROCESS_RANK)
			note_rank(past, &(struct past_rank){
						.job_name = hash_text(0, selection->job.name),
						.job_id = hash_text(0, selection->job.id),
						.start_ticks = process->start_ticks,
						.slot = DEVICE_SLOT_NONE,
						.uid = selection->job.uid,
						.rank = process->rank,
						.pid = process->pid });
}

void past_ranks_note_gpus(struct past_ranks *past, uint32_t pid, uint64_t start_ticks,
			  const struct gpu_state *state)
{
	for_each_item(known, &past->items[0], state->device_count == 1 ? past->count : 0)
		if (known->pid == pid && known->start_ticks == start_ticks)
			known->slot = devices_parse_slot(state->devices->address);
}

bool past_rank_is_of(const struct past_rank *rank, const char *job, uint32_t uid)
{
	uint64_t hash = hash_text(0, job);

	return *job && (rank->job_name == hash || rank->job_id == hash) &&
	       (uid == ANY_USER || uid == rank->uid);
}
