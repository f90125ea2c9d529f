// SPDX-License-Identifier: MIT
#include "coordinator/job_files/dump_set.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "coordinator/logs/path_numbers.h"
#include "protocol/flight.h"

#define NAMED_FILES_MAX 16 /* skipped files past this many are only counted */
/* After the last operation. A file's time that is later than this is a copy's. */
#define WRITTEN_WITHIN_NS (6 * 3600 * NS_PER_S)
#define CLOCK_SLACK_NS (60 * NS_PER_S)
#define USUAL_TIMEOUT_MS 1800000

struct dump_entry {
	struct ranked_path name;
	struct dump dump;
	const char *problem; /* why it cannot be used, or NULL */
	int64_t modified_ns;
	bool is_dump; /* by its contents, damaged or not */
	bool is_chosen;
};

#define for_each_file(file, set) for_each_item(file, (set)->files, (set)->file_count)

static bool is_usable(const struct dump_entry *file)
{
	return file->is_chosen && !file->problem;
}

void dump_set_add(struct dump_set *set, const char *path, int64_t modified_ns,
		  const struct dump *dump, const char *problem)
{
	arena_push(set->arena, set->files, set->file_count,
		   (struct dump_entry){
			   .name = { .path = arena_printf(set->arena, "%s", path),
				     .world_size = dump->world_size },
			   .dump = *dump,
			   .problem = problem ? arena_printf(set->arena, "%s", problem) : NULL,
			   .modified_ns = modified_ns,
			   .is_dump = true,
		   });
}

void dump_set_add_other(struct dump_set *set, const char *path, bool is_empty)
{
	const char *kept = arena_printf(set->arena, "%s", path);

	set->first_empty = set->first_empty ?: is_empty ? kept : NULL;
	arena_push(set->arena, set->files, set->file_count,
		   (struct dump_entry){ .name.path = kept,
					.problem = is_empty ? "it is empty"
							    : "it is not a Flight Recorder dump" });
}

static int compare_patterns(const void *a, const void *b)
{
	const struct dump_entry *x = a, *y = b;

	return strcmp(x->name.pattern, y->name.pattern) ?: strcmp(x->name.path, y->name.path);
}

/* Of two dumps of one rank, the later comes first. */
static int compare_ranks(const void *a, const void *b)
{
	const struct dump_entry *x = a, *y = b;

	return array_order(x->name.rank, y->name.rank)
		       ?: array_order(y->dump.recorder.last_issue_ns, x->dump.recorder.last_issue_ns)
		       ?: strcmp(x->name.path, y->name.path);
}

static void find_ranks(struct dump_set *set)
{
	struct ranked_path **names =
		arena_new(set->arena, struct ranked_path *, set->file_count + 1);

	for (uint32_t i = 0; names && i < set->file_count; i++)
		names[i] = &set->files[i].name;
	if (names)
		path_numbers_find_ranks(names, set->file_count, set->arena);
	for_each_file(file, set)
		file->problem = file->problem ?: file->name.problem;
}

static const struct dump_entry *find_newest(const struct dump_set *set)
{
	const struct dump_entry *newest = NULL;

	for_each_file(file, set)
		if (!file->problem && (!newest || file->dump.recorder.last_issue_ns >
							  newest->dump.recorder.last_issue_ns))
			newest = file;
	return newest;
}

static int64_t written_ns(const struct dump_entry *file, int64_t last_issue_ns)
{
	return file->modified_ns > last_issue_ns &&
			       file->modified_ns - last_issue_ns < WRITTEN_WITHIN_NS
		       ? file->modified_ns
		       : 0;
}

/*
 * PyTorch's names hold no job ID, so a rank that writes no dump leaves that of an earlier run. The
 * others cannot go on without a rank for longer than an operation's timeout.
 */
static void drop_other_runs(struct dump_set *set)
{
	const struct dump_entry *newest = find_newest(set);
	uint32_t timeout_ms = 0;

	if (!newest)
		return;
	set->newest_ns = newest->dump.recorder.last_issue_ns;
	for_each_item(view, newest->dump.recorder.groups, newest->dump.recorder.group_count)
		timeout_ms = MAX(timeout_ms, view->pending_count ? view->pending->timeout_ms : 0);
	for_each_file(file, set) {
		int64_t own_ns = file->dump.recorder.last_issue_ns;
		int64_t latest_ns = written_ns(file, own_ns) ?: INT64_MAX;

		latest_ns = MIN(latest_ns, own_ns + (timeout_ms ?: USUAL_TIMEOUT_MS) * NS_PER_MS);
		if (file->problem)
			continue;
		if (file->dump.world_size && newest->dump.world_size &&
		    file->dump.world_size != newest->dump.world_size)
			file->problem = arena_printf(
				set->arena,
				"it is from a job of %u ranks, and the newest from one of %u",
				file->dump.world_size, newest->dump.world_size);
		else if (own_ns && latest_ns + CLOCK_SLACK_NS < set->newest_ns)
			file->problem = "it is from an earlier run than the newest dump";
	}
}

/*
 * Choose every dump, and with it the files named like it. Return: the pattern with the most sound
 * dumps, the newest if several tie; or NULL.
 */
static const char *choose_by_pattern(struct dump_set *set)
{
	const char *best = NULL;
	uint32_t best_count = 0;
	int64_t best_ns = 0;

	array_sort(set->files, set->file_count, compare_patterns);
	for (uint32_t first = 0, end; first < set->file_count; first = end) {
		const char *pattern = set->files[first].name.pattern;
		uint32_t sound = 0;
		int64_t newest_ns = 0;
		bool any = false;

		for (end = first;
		     end < set->file_count && text_equal(set->files[end].name.pattern, pattern);
		     end++) {
			any |= set->files[end].is_dump;
			sound += !set->files[end].problem;
			newest_ns = MAX(newest_ns, set->files[end].dump.recorder.last_issue_ns);
		}
		for (uint32_t i = first; i < end; i++)
			set->files[i].is_chosen = any;
		if (sound > best_count || (sound && sound == best_count && newest_ns > best_ns)) {
			best = pattern;
			best_count = sound;
			best_ns = newest_ns;
		}
	}
	return best;
}

static bool ranks_repeat(const struct dump_set *set)
{
	const struct dump_entry *previous = NULL;

	for_each_file(file, set) {
		if (!is_usable(file))
			continue;
		if (previous && previous->name.rank == file->name.rank)
			return true;
		previous = file;
	}
	return false;
}

/* Names may differ by host. But if two give the same rank, they are separate sets of dumps. */
static void keep_one_set(struct dump_set *set, const char *pattern, struct capture *capture)
{
	const struct dump_entry *other = NULL, *previous = NULL;

	for_each_file(file, set) {
		if (file->is_chosen && !text_equal(file->name.pattern, pattern)) {
			file->is_chosen = false;
			other = file;
		} else if (is_usable(file) && previous && previous->name.rank == file->name.rank) {
			file->problem = "another file has the same rank, and is no older";
		} else if (is_usable(file)) {
			previous = file;
		}
	}
	if (other)
		capture_add_gap(capture,
				arena_printf(set->arena,
					     "dumps: read %s, and not other sets such as %s",
					     pattern, other->name.pattern),
				"give each set of dumps a folder of its own");
}

static void report_skipped(struct dump_set *set, struct capture *capture)
{
	uint32_t skipped = 0;

	for_each_file(file, set) {
		set->usable_count += is_usable(file);
		if (!file->is_chosen || !file->problem)
			continue;

		const char *text =
			arena_printf(set->arena, "%s: %s", file->name.path, file->problem);

		set->first_problem = set->first_problem ?: text;
		if (++skipped <= NAMED_FILES_MAX)
			capture_add_gap(capture,
					arena_printf(set->arena, "dumps: skipped %s", text), NULL);
	}
	if (skipped > NAMED_FILES_MAX)
		capture_add_gap(capture,
				arena_printf(set->arena, "dumps: skipped %u more files",
					     skipped - NAMED_FILES_MAX),
				NULL);
}

int64_t dump_set_choose(struct dump_set *set, struct capture *capture)
{
	find_ranks(set);
	if (set->arena->failed)
		return 0;
	drop_other_runs(set);

	const char *pattern = choose_by_pattern(set);

	array_sort(set->files, set->file_count, compare_ranks);
	if (pattern && ranks_repeat(set))
		keep_one_set(set, pattern, capture);
	report_skipped(set, capture);
	return set->newest_ns;
}

static int add_rank(struct capture *capture, const struct dump_entry *file, int64_t last_issue_ns)
{
	struct process process = { .role = PROCESS_RANK, .rank = file->name.rank };
	struct sample sample = {
		.time_ns = written_ns(file, last_issue_ns) ?: last_issue_ns,
		.recorder = arena_new(&capture->arena, struct recorder, 1),
	};
	struct job *job = &capture->info.job;
	int index = capture_add_process(capture, &process);

	if (index < 0 || !sample.recorder)
		return index < 0 ? index : -ENOMEM;
	*sample.recorder = file->dump.recorder;
	if (file->dump.groups_left_out)
		sample_add_gap(&sample, &capture->arena, FLIGHT_GROUPS_GAP, NULL);
	job->world_size = MAX(job->world_size, MAX(file->dump.ranks_named, file->name.rank + 1));
	capture->info.start_ns = MAX(capture->info.start_ns, sample.time_ns);
	return capture_add_sample(capture, index, &sample);
}

int dump_set_fill(const struct dump_set *set, struct capture *capture)
{
	int result = 0;

	for_each_file(file, set)
		if (!result && is_usable(file))
			result = add_rank(capture, file, set->newest_ns);
	return result;
}

int dump_set_compare(const struct dump_set *set, dump_compare_function *compare,
		     const void *context)
{
	int result = 0;

	for_each_file(file, set)
		if (!result && is_usable(file))
			result = compare(context, file->name.rank, &file->dump.recorder);
	return result;
}
