// SPDX-License-Identifier: MIT
#include "coordinator/dumps/dumps.h"

#include <ctype.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "coordinator/dumps/dump.h"
#include "protocol/flight.h"

#define FOLDER_BYTES_MAX (1UL << 30) /* for the list of files */
#define NAMED_FILES_MAX 16	     /* skipped files past this many are only counted */
#define WRITTEN_WITHIN_S (6 * 3600)  /* of the last operation; a later file time is a copy's */

struct file {
	const char *name;
	const char *pattern; /* the name with "*" for the rank */
	const char *problem; /* why it cannot be used, or NULL */
	struct dump dump;
	int64_t modified_s;
	uint32_t rank;
	bool is_numbered;
	bool is_dump; /* by its contents, damaged or not */
	bool is_empty;
	bool is_unreadable;
	bool is_chosen;
};

struct folder {
	struct arena arena;
	struct capture *capture;
	struct file *files;
	uint32_t file_count;
	uint32_t skipped;
	const struct file *first_skipped;
};

static void folder_deinit(struct folder *folder)
{
	arena_deinit(&folder->arena);
	capture_destroy(folder->capture);
}

static bool is_usable(const struct file *file)
{
	return file->is_chosen && !file->problem;
}

/* The rank is the last number in the name, which an extension may follow. */
static void parse_name(struct arena *arena, struct file *file)
{
	const char *name = file->name;
	size_t end = strlen(name), start;
	uint64_t rank = 0;

	while (end && !isdigit((unsigned char)name[end - 1]))
		end--;
	for (start = end; start && isdigit((unsigned char)name[start - 1]);)
		start--;

	const char *digits = arena_text(arena, name + start, end - start);
	file->is_numbered = !text_to_number(digits, RANKS_MAX - 1, &rank);
	file->rank = file->is_numbered ? rank : 0;
	file->pattern = arena_printf(arena, "%.*s*%s", (int)start, name, name + end);
}

/* Anything but a regular file is passed over: opening a dump request's FIFO would block. */
static void add_file(struct folder *folder, const char *path)
{
	struct error problem;
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return;

	struct file *file = arena_append(&folder->arena, folder->files, folder->file_count);
	if (!file)
		return;
	file->name = text_basename(path);
	file->modified_s = status.st_mtime;
	file->is_empty = !status.st_size;
	parse_name(&folder->arena, file);

	int result = dump_read(path, folder->capture, &problem, &file->dump);

	file->is_unreadable = result == -EIO;
	file->is_dump = result != -ENOMSG && !file->is_unreadable;
	if (result)
		file->problem = arena_printf(&folder->arena, "%s", problem.message);
}

static int list_files(struct folder *folder, const char *path, struct error *err)
{
	_cleanup_(closedirp) DIR *dir = opendir(path);

	if (!dir && errno != ENOTDIR)
		return error_set(err, -errno, "cannot open %s", path);
	if (!dir)
		add_file(folder, path);
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] != '.')
			add_file(folder,
				 arena_printf(&folder->arena, "%s/%s", path, entry->d_name));
	return folder->arena.failed ? error_set(err, -ENOMEM, "cannot list %s", path) : 0;
}

static int compare_patterns(const void *a, const void *b)
{
	const struct file *x = a, *y = b;

	return strcmp(x->pattern, y->pattern) ?: array_order(x->rank, y->rank);
}

static int compare_ranks(const void *a, const void *b)
{
	const struct file *x = a, *y = b;

	return array_order(x->rank, y->rank) ?: strcmp(x->name, y->name);
}

/*
 * Choose every dump, and with it the files named like it, which are dumps damaged beyond
 * recognition. Return: the pattern with the most sound dumps, the newest if several tie; or NULL.
 */
static const char *choose_by_pattern(struct folder *folder)
{
	const char *best = NULL;
	uint32_t best_count = 0;
	int64_t best_ns = 0;

	array_sort(folder->files, folder->file_count, compare_patterns);
	for (uint32_t first = 0, end; first < folder->file_count; first = end) {
		const char *pattern = folder->files[first].pattern;
		uint32_t sound = 0;
		int64_t newest_ns = 0;
		bool any = false;

		for (end = first;
		     end < folder->file_count && text_equal(folder->files[end].pattern, pattern);
		     end++) {
			any |= folder->files[end].is_dump;
			sound += !folder->files[end].problem;
			newest_ns = MAX(newest_ns, folder->files[end].dump.recorder.last_issue_ns);
		}
		for (uint32_t i = first; i < end; i++)
			folder->files[i].is_chosen = any;
		if (sound > best_count || (sound && sound == best_count && newest_ns > best_ns)) {
			best = pattern;
			best_count = sound;
			best_ns = newest_ns;
		}
	}
	return best;
}

static bool ranks_repeat(const struct folder *folder)
{
	const struct file *previous = NULL;

	for_each_item(file, folder->files, folder->file_count) {
		if (!is_usable(file))
			continue;
		if (previous && previous->rank == file->rank)
			return true;
		previous = file;
	}
	return false;
}

/* Names may differ by host. But if two give the same rank, they are separate sets of dumps. */
static void keep_one_set(struct folder *folder, const char *pattern)
{
	const struct file *other = NULL, *previous = NULL;

	for_each_item(file, folder->files, folder->file_count) {
		if (file->is_chosen && !text_equal(file->pattern, pattern)) {
			file->is_chosen = false;
			other = file;
		} else if (is_usable(file) && previous && previous->rank == file->rank) {
			file->problem = "another file has the same rank";
		} else if (is_usable(file)) {
			previous = file;
		}
	}
	if (other)
		capture_add_gap(folder->capture,
				arena_printf(&folder->arena,
					     "dumps: read %s, and not other sets such as %s",
					     pattern, other->pattern),
				"give each set of dumps a folder of its own");
}

/* PyTorch's default names hold no job ID, so a folder may keep the dumps of an earlier job. */
static const struct file *drop_other_jobs(struct folder *folder)
{
	const struct file *newest = NULL;

	for_each_item(file, folder->files, folder->file_count)
		if (is_usable(file) && (!newest || file->dump.recorder.last_issue_ns >
							   newest->dump.recorder.last_issue_ns))
			newest = file;
	if (!newest || !newest->dump.world_size)
		return newest;
	for_each_item(file, folder->files, folder->file_count)
		if (is_usable(file) && file->dump.world_size &&
		    file->dump.world_size != newest->dump.world_size)
			file->problem = arena_printf(
				&folder->arena,
				"it is from a job of %u ranks, and the newest from one of %u",
				file->dump.world_size, newest->dump.world_size);
	return newest;
}

/* A name such as "trace_1_step500" ends with a number, but not with a rank. */
static void check_ranks(struct folder *folder)
{
	for_each_item(file, folder->files, folder->file_count) {
		if (file->problem)
			continue;
		if (!file->is_numbered)
			file->problem = "its name does not end with a rank";
		else if (file->dump.world_size && file->rank >= file->dump.world_size)
			file->problem = arena_printf(
				&folder->arena, "its name ends with %u, but its job has %u ranks",
				file->rank, file->dump.world_size);
	}
}

static void report_skipped(struct folder *folder)
{
	struct arena *arena = &folder->arena;

	for_each_item(file, folder->files, folder->file_count) {
		if (!file->is_chosen || !file->problem)
			continue;
		folder->first_skipped = folder->first_skipped ?: file;
		if (++folder->skipped <= NAMED_FILES_MAX)
			capture_add_gap(folder->capture,
					arena_printf(arena, "dumps: skipped %s: %s", file->name,
						     file->problem),
					NULL);
	}
	if (folder->skipped > NAMED_FILES_MAX)
		capture_add_gap(folder->capture,
				arena_printf(arena, "dumps: skipped %u more files",
					     folder->skipped - NAMED_FILES_MAX),
				NULL);
}

static int add_rank(struct capture *capture, const struct file *file, int64_t last_issue_ns)
{
	struct process process = { .role = PROCESS_RANK, .rank = file->rank };
	int64_t last_issue_s = last_issue_ns / NS_PER_S;
	bool time_is_own = file->modified_s > last_issue_s &&
			   file->modified_s < last_issue_s + WRITTEN_WITHIN_S;
	struct sample sample = {
		.time_ns = time_is_own ? file->modified_s * NS_PER_S : last_issue_ns,
		.recorder = arena_new(&capture->arena, struct recorder, 1),
	};
	struct job *job = &capture->info.job;
	int index = capture_add_process(capture, &process);

	if (index < 0 || !sample.recorder)
		return index < 0 ? index : -ENOMEM;
	*sample.recorder = file->dump.recorder;
	if (file->dump.groups_left_out)
		sample_add_gap(&sample, &capture->arena, FLIGHT_GROUPS_GAP, NULL);
	job->world_size = MAX(job->world_size, MAX(file->dump.ranks_named, file->rank + 1));
	capture->info.start_ns = MAX(capture->info.start_ns, sample.time_ns);
	return capture_add_sample(capture, index, &sample);
}

static int refuse(const struct folder *folder, const char *path, struct error *err)
{
	const struct file *file = folder->first_skipped;

	for_each_item(other, folder->files, folder->file_count)
		if (!file && other->is_unreadable)
			file = other;
	if (file)
		return error_say(err, -EBADMSG, "no usable Flight Recorder dump in %s: %s: %s",
				 path, file->name, file->problem);
	for_each_item(other, folder->files, folder->file_count)
		if (other->is_empty && other->is_numbered)
			return error_say(err, -ENOMSG, "no Flight Recorder dump in %s: %s is empty",
					 path, other->name);
	error_say(err, -ENOMSG, "no Flight Recorder dump in %s", path);
	error_remedy(err, "name a capture file, or the very folder that holds one run's dumps");
	return -ENOMSG;
}

int dumps_load(const char *path, struct error *err, struct capture **ret)
{
	_cleanup_(folder_deinit) struct folder folder = { .arena = ARENA_INIT(FOLDER_BYTES_MAX) };
	struct capture_info info = {
		.job = { .id = path },
		.version = HANGDX_VERSION,
		.source = CAPTURE_DUMPS,
	};

	if (capture_create(&info, &folder.capture) ||
	    capture_add_host(folder.capture, &(struct host){ .status = HOST_ANSWERED }) < 0)
		return error_set(err, -ENOMEM, "cannot read %s", path);

	int result = list_files(&folder, path, err);
	if (result)
		return result;
	check_ranks(&folder);

	const char *pattern = choose_by_pattern(&folder);
	array_sort(folder.files, folder.file_count, compare_ranks);
	if (pattern && ranks_repeat(&folder))
		keep_one_set(&folder, pattern);

	const struct file *newest = drop_other_jobs(&folder);
	report_skipped(&folder);
	if (!newest)
		return refuse(&folder, path, err);
	for_each_item(file, folder.files, folder.file_count) {
		if (is_usable(file))
			result =
				add_rank(folder.capture, file, newest->dump.recorder.last_issue_ns);
		if (result)
			return error_set(err, result, "cannot read %s", path);
	}
	*ret = take_ptr(folder.capture);
	return 0;
}
