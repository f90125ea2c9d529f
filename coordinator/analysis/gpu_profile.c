// SPDX-License-Identifier: MIT
#include "coordinator/analysis/gpu_profile.h"

#include <math.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/index.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/stacks/kernel_name.h"
#include "coordinator/analysis/thresholds.h"
#include "protocol/libraries/libraries.h"

#define PROFILE_BYTES_MAX (4ULL << 30)
#define COMPARED_RANKS_MIN 2
#define NOTABLE_PERCENT 10 /* of the time; smaller differences are noise */

struct summer {
	const struct capture *capture;
	struct gpu_profile *profile;
	struct index rows;
	struct index sites;   /* for each, its number within its row, plus one */
	uint32_t quiet_round; /* the first after which no process made a call */
};

static void add_timing(struct timing *timing, const struct gpu_tally *tally)
{
	timing->count += tally->count;
	timing->total_ns += tally->total_ns;
	timing->longest_ns = MAX(timing->longest_ns, tally->longest_ns);
}

static struct profile_row *find_row(struct summer *summer, uint64_t key,
				    const struct gpu_tally *tally)
{
	struct gpu_profile *profile = summer->profile;
	struct arena *arena = &profile->arena;
	uint32_t number = index_add(&summer->rows, arena, key);

	if (number == profile->row_count && arena_append(arena, profile->rows, profile->row_count))
		profile->rows[number] =
			(struct profile_row){ .name = kernel_name_plain(arena, tally->name),
					      .event = tally->event,
					      .buckets = arena_new(arena, uint64_t, GPU_BUCKETS) };
	return arena->failed ? NULL : &profile->rows[number];
}

static void add_site(struct summer *summer, uint64_t key, struct profile_row *row,
		     const struct gpu_tally *tally)
{
	struct arena *arena = &summer->profile->arena;
	uint32_t *number = index_item(&summer->sites, arena,
				      hash_number(hash_text(key, tally->details), tally->stack_id),
				      sizeof(*number));

	if (number && !*number && arena_append(arena, row->sites, row->site_count)) {
		*number = row->site_count;
		row->sites[*number - 1] = (struct profile_site){
			.details = tally->details,
			.stack = dictionary_stack(&summer->capture->dictionary, tally->stack_id),
		};
	}
	if (number && *number)
		add_timing(&row->sites[*number - 1].timing, tally);
}

static void add_tally(struct summer *summer, struct profile_rank *rank,
		      const struct gpu_tally *tally)
{
	uint64_t key = hash_text(tally->event, tally->name);
	struct profile_row *row = find_row(summer, key, tally);

	if (!row)
		return;
	add_timing(&row->timing, tally);
	add_site(summer, key, row, tally);
	for (uint32_t i = 0; i < tally->bucket_count && tally->first_bucket + i < GPU_BUCKETS; i++)
		row->buckets[tally->first_bucket + i] += tally->buckets[i];

	rank->has_untimed_waits |=
		tally->event == GPU_EVENT_SYNC && tally->count && !tally->total_ns;
	if (tally->event == GPU_EVENT_KERNEL &&
	    library_name_is(NAME_COMMUNICATION_KERNEL, tally->name))
		rank->communication_ns += tally->total_ns;
	else if (tally->event == GPU_EVENT_KERNEL)
		rank->compute_ns += tally->total_ns;
	else if (tally->event == GPU_EVENT_SYNC)
		rank->waiting_ns += tally->total_ns;
	else if (tally->event == GPU_EVENT_COLLECTIVE || tally->event == GPU_EVENT_TRANSFER)
		rank->exchange_count += *tally->details ? tally->count : 0; /* not ncclGroupEnd */
}

static void add_process(struct summer *summer, const struct process *process)
{
	struct gpu_profile *profile = summer->profile;
	struct profile_rank rank = { .process = process };

	for_each_item(sample, process->samples, process->sample_count) {
		const struct gpu_trace *trace = sample->gpu_trace;

		/* Two workers that took turns at a process have each seen all its calls. */
		if (!trace || !trace->events || trace->to_ns < trace->from_ns ||
		    (rank.latest && trace->from_ns < rank.latest->to_ns))
			continue;
		rank.latest = trace;
		rank.traced_ns += (uint64_t)trace->to_ns - trace->from_ns;
		profile->events |= trace->events;
		profile->dropped_events += trace->dropped_events;
		profile->dropped_stacks += trace->dropped_stacks;
		profile->dropped_spans += trace->dropped_spans;
		if (trace->tally_count)
			summer->quiet_round = MAX(summer->quiet_round, sample->round + 1);
		for_each_item(tally, trace->tallies, trace->tally_count)
			add_tally(summer, &rank, tally);
	}
	profile->traced_ns = MAX(profile->traced_ns, rank.traced_ns);
	if (rank.latest)
		arena_push(&profile->arena, profile->ranks, profile->rank_count, rank);
}

static uint64_t percentile(const struct profile_row *row, uint64_t timed_count, double share)
{
	uint64_t seen = 0;
	uint32_t bucket = 0;

	while (bucket + 1 < GPU_BUCKETS &&
	       (double)(seen += row->buckets[bucket]) < share * (double)timed_count)
		bucket++;
	return MIN(gpu_bucket_ns(bucket), row->timing.longest_ns);
}

static int compare_timings(const struct timing *a, const struct timing *b)
{
	return array_order(b->total_ns, a->total_ns) ?: array_order(b->count, a->count);
}

static int compare_sites(const void *a, const void *b)
{
	const struct profile_site *left = a, *right = b;

	return compare_timings(&left->timing, &right->timing)
		       ?: strcmp(left->details, right->details);
}

static int compare_rows(const void *a, const void *b)
{
	const struct profile_row *left = a, *right = b;

	return compare_timings(&left->timing, &right->timing) ?: strcmp(left->name, right->name);
}

static int compare_ranks(const void *a, const void *b)
{
	const struct profile_rank *left = a, *right = b;

	return array_order(left->process->rank, right->process->rank)
		       ?: array_order(left->process->pid, right->process->pid);
}

static void finish_row(struct profile_row *row)
{
	uint64_t timed_count = 0;

	for_each_item(count, row->buckets, GPU_BUCKETS)
		timed_count += *count;
	row->is_timed = timed_count;
	row->median_ns = percentile(row, timed_count, 0.5);
	row->p99_ns = percentile(row, timed_count, 0.99);
	array_sort(row->sites, row->site_count, compare_sites);
}

static double compute_percent(const struct profile_rank *rank)
{
	return profile_percent(rank, rank->compute_ns);
}

static double communication_percent(const struct profile_rank *rank)
{
	return profile_percent(rank, rank->communication_ns);
}

static double waiting_percent(const struct profile_rank *rank)
{
	return profile_percent(rank, rank->waiting_ns);
}

static int compare_percents(const void *a, const void *b)
{
	return array_order(*(const double *)a, *(const double *)b);
}

/* Of the two in the middle, the lower or the higher: the one that a straggler is not. */
static double median(struct gpu_profile *profile, double (*measure)(const struct profile_rank *),
		     bool is_higher)
{
	double *values = arena_new(&profile->arena, double, profile->rank_count);

	if (!values)
		return 0;
	for (uint32_t i = 0; i < profile->rank_count; i++)
		values[i] = measure(&profile->ranks[i]);
	array_sort(values, profile->rank_count, compare_percents);
	return values[(profile->rank_count - !is_higher) / 2];
}

/* Those who wait for a straggler do so in NCCL's kernels, and it hardly does. */
static bool has_slow_gpu(const struct profile_rank *rank, double compute, double communication)
{
	return compute_percent(rank) >=
		       fmax(compute * STRAGGLER_KERNEL_PERCENT / 100, compute + NOTABLE_PERCENT) &&
	       communication_percent(rank) <= communication - NOTABLE_PERCENT;
}

/* A host that keeps the others waiting finds its own GPU idle whenever it asks. */
static bool has_slow_host(const struct profile_rank *rank, double waiting)
{
	return rank->exchange_count && !rank->has_untimed_waits &&
	       rank->latest->events & 1U << GPU_EVENT_SYNC &&
	       waiting_percent(rank) <= fmin(waiting / 2, waiting - 2 * NOTABLE_PERCENT);
}

static void find_stragglers(struct gpu_profile *profile)
{
	double compute = median(profile, compute_percent, false);
	double communication = median(profile, communication_percent, true);
	double waiting = median(profile, waiting_percent, true);
	struct arena *arena = &profile->arena;
	struct rankset ranks = { 0 };
	const char *reason = NULL;

	for_each_item(rank, profile->ranks, profile->rank_count) {
		bool is_gpu = has_slow_gpu(rank, compute, communication);

		if (rank->process->role != PROCESS_RANK ||
		    (!is_gpu && !has_slow_host(rank, waiting)))
			continue;
		rank->is_straggler = true;
		rankset_append(&ranks, arena, rank->process->rank);
		reason = reason
				 ?: is_gpu
				    ? arena_printf(
					      arena,
					      "its kernels take %.0f%% of the time, and the median "
					      "rank's %.0f%%",
					      compute_percent(rank), compute)
				    : arena_printf(arena,
						   "its host waits for its GPU %.0f%% of the time, "
						   "and the "
						   "median rank's %.0f%%",
						   waiting_percent(rank), waiting);
	}
	if (reason)
		profile->straggler =
			arena_printf(arena, "%s: %s", wording_ranks(arena, &ranks), reason);
}

/* The whole capture shows progress, so only its quiet end can show a hang. */
static int judge_quiet_end(struct gpu_profile *profile, const struct capture *capture,
			   uint32_t round)
{
	struct capture end = *capture;

	end.processes = arena_new(&profile->arena, struct process, capture->process_count);
	if (!end.processes)
		return -ENOMEM;
	for (uint32_t i = 0; i < capture->process_count; i++) {
		struct process *process = &end.processes[i];

		for (*process = capture->processes[i];
		     process->sample_count > 1 && process->samples->round < round;
		     process->sample_count--)
			process->samples++;
	}

	int result = analysis_judge(&end, &profile->hang);

	if (!result && profile->hang->status != VERDICT_HUNG &&
	    profile->hang->status != VERDICT_STALLED)
		verdict_destroy(take_ptr(profile->hang));
	return result;
}

int profile_create(const struct capture *capture, struct gpu_profile **ret)
{
	_cleanup_(profile_destroyp) struct gpu_profile *profile = calloc(1, sizeof(*profile));
	struct summer summer = { .capture = capture, .profile = profile };

	if (!profile)
		return -ENOMEM;
	profile->arena = ARENA_INIT(PROFILE_BYTES_MAX);
	profile->straggler = "";
	for_each_item(process, capture->processes, capture->process_count)
		add_process(&summer, process);
	if (profile->arena.failed ||
	    (profile->rank_count && judge_quiet_end(profile, capture, summer.quiet_round)))
		return -ENOMEM;

	for_each_item(row, profile->rows, profile->row_count)
		finish_row(row);
	array_sort(profile->rows, profile->row_count, compare_rows);
	array_sort(profile->ranks, profile->rank_count, compare_ranks);
	if (profile->rank_count >= COMPARED_RANKS_MIN && !profile->hang)
		find_stragglers(profile);
	if (profile->arena.failed)
		return -ENOMEM;
	*ret = take_ptr(profile);
	return 0;
}

void profile_destroy(struct gpu_profile *profile)
{
	if (!profile)
		return;
	verdict_destroyp(&profile->hang);
	arena_deinit(&profile->arena);
	free(profile);
}
