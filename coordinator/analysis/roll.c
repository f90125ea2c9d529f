// SPDX-License-Identifier: MIT
#include "coordinator/analysis/roll.h"

#include <sys/param.h>

#include "base/array.h"

bool thread_is_stopped(const struct thread *thread)
{
	return thread->state == THREAD_STOPPED || thread->state == THREAD_TRACED ||
	       thread->state == THREAD_FROZEN;
}

static uint32_t count_ranks(const struct capture *capture)
{
	uint32_t count = capture->info.job.world_size;

	for_each_item(process, capture->processes, capture->process_count)
		if (process->role == PROCESS_RANK)
			count = MAX(count, process->rank + 1);
	return count;
}

static enum presence presence_without_process(const struct host *host)
{
	if (host->status == HOST_SILENT)
		return PRESENCE_HOST_SILENT;
	return host->fully_scanned && host->launcher_alive ? PRESENCE_EXITED : PRESENCE_NOT_FOUND;
}

/* If two hosts claim a rank, the one that proves least about it counts. */
static void place_ranks(struct roll *roll, const struct host *host)
{
	enum presence presence = presence_without_process(host);

	for_each_item(range, host->ranks.ranges, host->ranks.range_count) {
		for (uint32_t rank = range->first; rank <= range->last && rank < roll->rank_count;
		     rank++) {
			struct attendee *attendee = &roll->ranks[rank];

			if (attendee->host && presence == PRESENCE_EXITED)
				continue;
			attendee->host = host;
			attendee->presence = presence;
		}
	}
}

static enum presence presence_of_process(const struct process *process, bool was_read)
{
	if (!process->sample_count)
		return PRESENCE_HOST_SILENT;

	enum sample_status status = process->samples[process->sample_count - 1].status;

	if (status == SAMPLE_EXITED)
		return PRESENCE_VANISHED;
	if (was_read)
		return PRESENCE_SEEN;
	if (status == SAMPLE_DENIED)
		return PRESENCE_DENIED;
	return status == SAMPLE_BLOCKED ? PRESENCE_BLOCKED : PRESENCE_FAILED;
}

/* A thread that is caught as it wakes can leave a stack that stops short of saying anything. */
static bool is_blurred(struct roll *roll, const struct sample *sample)
{
	if (!sample->thread_count)
		return true;

	const struct outline *outline = roll_outline(roll, sample->threads);

	return !thread_is_stopped(sample->threads) &&
	       (!outline->stack || (*outline->stack->incomplete && !outline->user_count));
}

static void seat(struct roll *roll, struct attendee *attendee, const struct process *process)
{
	bool was_read = false;

	for_each_item(sample, process->samples, process->sample_count)
		was_read |= sample->status == SAMPLE_READ;

	attendee->process = process;
	attendee->presence = presence_of_process(process, was_read);
	attendee->first = attendee->last = attendee->clear = NULL;
	for_each_item(sample, process->samples, process->sample_count) {
		if (was_read ? sample->status != SAMPLE_READ : !sample->thread_count)
			continue;
		attendee->first = attendee->first ?: sample;
		attendee->last = sample;
		if (!is_blurred(roll, sample))
			attendee->clear = sample;
	}
	attendee->clear = attendee->clear ?: attendee->last;
}

int roll_init(struct roll *roll, const struct capture *capture, struct arena *arena)
{
	*roll = (struct roll){
		.capture = capture,
		.arena = arena,
		.outlines = { .dictionary = &capture->dictionary, .arena = arena },
		.rank_count = count_ranks(capture),
	};
	roll->ranks = arena_new(arena, struct attendee, roll->rank_count + 1);
	roll->next_child = arena_new(arena, uint32_t, capture->process_count + 1);
	if (arena->failed)
		return -ENOMEM;

	for_each_item(attendee, roll->ranks, roll->rank_count) {
		attendee->presence = PRESENCE_NO_HOST;
		attendee->first_child = INDEX_NONE;
	}
	for_each_item(host, capture->hosts, capture->host_count)
		place_ranks(roll, host);

	/* Backwards, so that children are listed in order and a restarted rank's newest wins. */
	for (uint32_t i = capture->process_count; i-- > 0;) {
		const struct process *process = &capture->processes[i];

		if (process->role == PROCESS_PLAIN || process->rank >= roll->rank_count)
			continue;

		struct attendee *attendee = &roll->ranks[process->rank];

		if (process->role != PROCESS_RANK) {
			roll->next_child[i] = attendee->first_child;
			attendee->first_child = i;
		} else if (!attendee->process || attendee->presence == PRESENCE_VANISHED) {
			attendee->host = &capture->hosts[process->host];
			seat(roll, attendee, process);
		}
	}
	return 0;
}

void roll_deinit(struct roll *roll)
{
	outlines_deinit(&roll->outlines);
}

static int compare_processes(const void *a, const void *b)
{
	const struct process *left = *(const struct process *const *)a;
	const struct process *right = *(const struct process *const *)b;

	return array_order(left->host, right->host) ?: array_order(left->pid, right->pid);
}

const struct process *roll_find_process(struct roll *roll, const struct process *neighbour,
					uint32_t pid)
{
	const struct capture *capture = roll->capture;
	const struct process *key = &(struct process){ .host = neighbour->host, .pid = pid };

	if (!roll->by_pid) {
		roll->by_pid =
			arena_new(roll->arena, const struct process *, capture->process_count);
		if (!roll->by_pid)
			return NULL;
		for (uint32_t i = 0; i < capture->process_count; i++)
			roll->by_pid[i] = &capture->processes[i];
		array_sort(roll->by_pid, capture->process_count, compare_processes);
	}

	const struct process **found = bsearch(&key, roll->by_pid, capture->process_count,
					       sizeof(*roll->by_pid), compare_processes);
	return found ? *found : NULL;
}

const struct process *roll_next_child(const struct roll *roll, uint32_t rank,
				      const struct process *previous)
{
	const struct process *processes = roll->capture->processes;
	uint32_t index =
		previous ? roll->next_child[previous - processes] : roll->ranks[rank].first_child;

	return index == INDEX_NONE ? NULL : &processes[index];
}

const struct outline *roll_outline(struct roll *roll, const struct thread *thread)
{
	return outlines_get(&roll->outlines, thread->activity->stack_id);
}

bool attendee_counts(struct roll *roll, const struct attendee *attendee,
		     const struct sample *sample)
{
	if (is_blurred(roll, sample) && !is_blurred(roll, attendee->clear))
		return false;
	return attendee->last->status == SAMPLE_READ ? sample->status == SAMPLE_READ
						     : sample->thread_count > 0;
}

const struct sample *process_sample_at(const struct process *process, uint32_t round)
{
	for (uint32_t i = process->sample_count; i-- > 0;) {
		const struct sample *sample = &process->samples[i];

		if (sample->round > round)
			continue;
		if (sample->status == SAMPLE_EXITED)
			return NULL;
		if (sample->thread_count)
			return sample;
	}
	return NULL;
}

const struct sample *process_best_sample(const struct process *process)
{
	for (uint32_t i = process->sample_count; i-- > 0;)
		if (process->samples[i].status == SAMPLE_READ)
			return &process->samples[i];
	return process->sample_count ? &process->samples[process->sample_count - 1] : NULL;
}
