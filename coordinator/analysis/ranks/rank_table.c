// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/rank_table.h"

#include <sys/param.h>

#include "base/array.h"

/* How often hosts may claim a rank that another has claimed, before none of them is believed. */
#define DOUBLE_CLAIMS_MAX (1 << 20) /* further claims are left out, and no rank has "exited" */

static uint32_t count_ranks(const struct capture *capture)
{
	uint32_t count = capture->info.job.world_size;

	for_each_item(process, capture->processes, capture->process_count)
		if (process->role == PROCESS_RANK)
			count = MAX(count, process->rank + 1);
	return count;
}

static enum rank_visibility visibility_without_process(const struct host *host)
{
	if (host->status == HOST_SILENT)
		return VISIBILITY_HOST_SILENT;
	return host->fully_scanned && host->launcher_alive ? VISIBILITY_EXITED
							   : VISIBILITY_NOT_FOUND;
}

/* If two hosts claim a rank, the one that proves least about it counts. */
static void place_ranks(struct rank_table *table, const struct host *host, uint32_t *double_claims)
{
	enum rank_visibility visibility = visibility_without_process(host);

	for_each_item(range, host->ranks.ranges, host->ranks.range_count) {
		for (uint32_t rank = range->first; rank <= range->last && rank < table->rank_count;
		     rank++) {
			struct rank_entry *entry = &table->ranks[rank];

			*double_claims += entry->host != NULL;
			if (entry->host && visibility == VISIBILITY_EXITED)
				continue;
			entry->host = host;
			entry->visibility = visibility;
		}
	}
}

static void place_all_ranks(struct rank_table *table)
{
	uint32_t double_claims = 0;

	for_each_item(host, table->capture->hosts, table->capture->host_count)
		if (double_claims <= DOUBLE_CLAIMS_MAX)
			place_ranks(table, host, &double_claims);
	if (double_claims <= DOUBLE_CLAIMS_MAX)
		return;
	for_each_item(entry, table->ranks, table->rank_count)
		if (entry->visibility == VISIBILITY_EXITED)
			entry->visibility = VISIBILITY_NOT_FOUND;
}

enum grade {
	GRADE_EMPTY,
	GRADE_THREADS_ONLY,
	GRADE_READ,
};

static enum grade grade_of(const struct sample *sample)
{
	if (sample->status == SAMPLE_READ)
		return GRADE_READ;
	return sample->thread_count ? GRADE_THREADS_ONLY : GRADE_EMPTY;
}

const struct sample *process_best_sample(const struct process *process)
{
	const struct sample *best = NULL;

	for_each_item(sample, process->samples, process->sample_count)
		if (!best || grade_of(sample) >= grade_of(best))
			best = sample;
	return best;
}

const struct sample *rank_entry_next_sample(const struct rank_entry *entry,
					    const struct sample *previous)
{
	if (previous == entry->last)
		return NULL;

	const struct sample *next = previous ? previous + 1 : entry->process->samples;

	while (grade_of(next) != grade_of(entry->last))
		next++;
	return next;
}

static enum rank_visibility visibility_of_process(const struct process *process,
						  const struct sample *best)
{
	if (!best)
		return VISIBILITY_HOST_SILENT;

	enum sample_status status = process->samples[process->sample_count - 1].status;

	if (status == SAMPLE_EXITED)
		return VISIBILITY_VANISHED;
	if (best->status == SAMPLE_READ)
		return VISIBILITY_SEEN;
	if (status == SAMPLE_DENIED)
		return VISIBILITY_DENIED;
	return status == SAMPLE_BLOCKED ? VISIBILITY_BLOCKED : VISIBILITY_FAILED;
}

static void set_process(struct rank_entry *entry, const struct process *process)
{
	const struct sample *best = process_best_sample(process);

	entry->process = process;
	entry->visibility = visibility_of_process(process, best);
	entry->last = best && grade_of(best) != GRADE_EMPTY ? best : NULL;
	entry->first = rank_entry_next_sample(entry, NULL);
	for_each_item(sample, process->samples, process->sample_count) {
		entry->has_gpu |= sample->gpu != NULL;
		entry->has_progress |= sample->progress != NULL;
	}
}

int rank_table_init(struct rank_table *table, const struct capture *capture, struct arena *arena)
{
	*table = (struct rank_table){
		.capture = capture,
		.arena = arena,
		.infos = arena_new(arena, struct stack_infos, 1),
		.by_pid = arena_new(arena, const struct process *, capture->process_count + 1),
		.rank_count = count_ranks(capture),
	};
	table->ranks = arena_new(arena, struct rank_entry, table->rank_count + 1);
	table->next_child = arena_new(arena, uint32_t, capture->process_count + 1);
	if (arena->failed)
		return -ENOMEM;

	*table->infos = (struct stack_infos){ .dictionary = &capture->dictionary, .arena = arena };
	for_each_item(entry, table->ranks, table->rank_count) {
		entry->visibility = VISIBILITY_NO_HOST;
		entry->first_child = INDEX_NONE;
	}
	place_all_ranks(table);

	/* Backwards, so that children are listed in order and a restarted rank's newest wins. */
	for (uint32_t i = capture->process_count; i-- > 0;) {
		const struct process *process = &capture->processes[i];

		if (process->role == PROCESS_HELPER)
			arena_push(arena, table->helpers, table->helper_count, process);
		if (!process_has_rank(process) || process->rank >= table->rank_count)
			continue;

		struct rank_entry *entry = &table->ranks[process->rank];

		if (process->role != PROCESS_RANK) {
			table->next_child[i] = entry->first_child;
			entry->first_child = i;
		} else if (!entry->process || entry->visibility == VISIBILITY_VANISHED) {
			entry->host = &capture->hosts[process->host];
			set_process(entry, process);
		}
	}
	for_each_item(entry, table->ranks, table->rank_count)
		table->seen_count += entry->visibility == VISIBILITY_SEEN;
	return 0;
}

static int compare_processes(const void *a, const void *b)
{
	const struct process *left = *(const struct process *const *)a;
	const struct process *right = *(const struct process *const *)b;

	return array_order(left->host, right->host) ?: array_order(left->pid, right->pid);
}

const struct process *rank_table_find_process(const struct rank_table *table,
					      const struct process *neighbour, uint32_t pid)
{
	const struct capture *capture = table->capture;
	const struct process *key = &(struct process){ .host = neighbour->host, .pid = pid };

	if (!*table->by_pid) {
		for (uint32_t i = 0; i < capture->process_count; i++)
			table->by_pid[i] = &capture->processes[i];
		array_sort(table->by_pid, capture->process_count, compare_processes);
	}

	const struct process **found = bsearch(&key, table->by_pid, capture->process_count,
					       sizeof(*table->by_pid), compare_processes);
	return found ? *found : NULL;
}

const struct process *rank_table_next_child(const struct rank_table *table, uint32_t rank,
					    const struct process *previous)
{
	const struct process *processes = table->capture->processes;
	uint32_t index =
		previous ? table->next_child[previous - processes] : table->ranks[rank].first_child;

	return index == INDEX_NONE ? NULL : &processes[index];
}

const struct stack_info *rank_table_stack_info(const struct rank_table *table,
					       const struct thread *thread)
{
	const struct activity *activity = thread->activity;

	return activity->coroutine_count
		       ? stack_infos_get_awaiting(table->infos, activity->stack_id,
						  activity->coroutines->stack_id)
		       : stack_infos_get(table->infos, activity->stack_id);
}

/* Each step reads what the step before it fetched, three ranks earlier. */
void rank_table_prefetch(const struct rank_table *table, uint32_t rank)
{
	for (uint32_t ahead = 1; ahead <= 4 && rank + 3 * ahead < table->rank_count; ahead++) {
		const struct rank_entry *entry = &table->ranks[rank + 3 * ahead];

		for (const struct sample *sample = entry->first; sample && sample <= entry->last;
		     sample++) {
			const struct recorder *recorder = ahead < 3 ? sample->recorder : NULL;

			if (ahead == 4) {
				__builtin_prefetch(&sample->threads);
				__builtin_prefetch(&sample->status);
			} else if (ahead == 3) {
				__builtin_prefetch(sample->threads);
				__builtin_prefetch(sample->recorder);
			} else if (ahead == 2 && sample->thread_count) {
				__builtin_prefetch(&sample->threads->activity->stack_id);
				__builtin_prefetch(&sample->threads->activity->variable_count);
				__builtin_prefetch(recorder ? recorder->groups : NULL);
			} else if (ahead == 1 && sample->thread_count) {
				const struct activity *activity = sample->threads->activity;

				for_each_item(variable, activity->variables,
					      activity->variable_count)
					__builtin_prefetch(&variable->is_real);
			}
			if (ahead == 1 && recorder && recorder->group_count) {
				__builtin_prefetch(recorder->groups->pending);
				__builtin_prefetch(recorder->groups->latest);
			}
		}
	}
}

int64_t rank_table_age_ns(const struct rank_table *table, uint32_t rank, int64_t time_ns)
{
	int64_t now_ns = table->ranks[rank].last->time_ns;

	return time_ns > 0 && now_ns > time_ns ? now_ns - time_ns : 0;
}

struct rank_gpus rank_table_gpus(const struct rank_table *table, uint32_t rank)
{
	const struct rank_entry *entry = &table->ranks[rank];
	struct rank_gpus gpus = { 0 };

	for (const struct sample *sample = entry->first;
	     entry->has_gpu && sample && sample <= entry->last; sample++) {
		gpus.first = gpus.first ?: sample->gpu;
		gpus.last = sample->gpu ?: gpus.last;
	}
	return gpus;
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
