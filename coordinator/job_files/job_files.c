// SPDX-License-Identifier: MIT
#include "coordinator/job_files/job_files.h"

#include <fts.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "coordinator/dumps/dump_file.h"
#include "coordinator/job_files/dump_set.h"
#include "coordinator/job_files/input.h"
#include "coordinator/logs/log_capture.h"
#include "coordinator/logs/log_reader.h"
#include "protocol/capture_file.h"

#define LIST_BYTES_MAX (1UL << 30)
#define NAMED_FILES_MAX 16		 /* skipped files past this many are only counted */
#define STACKS_JSON_BYTES_MAX (64 << 20) /* a larger file is refused; in a folder, skipped */
#define BINARY_PERCENT 5		 /* of control characters */
/* A log's times are in a zone that is not known, and a dump's are not. */
#define SAME_RUN_NS (27 * 3600 * NS_PER_S)

struct listed_file {
	const char *path;
	int64_t modified_s;
	bool is_named; /* by the user, and not found in a folder */
};

struct file_loader {
	struct arena arena;
	struct index seen; /* by device and inode */
	struct listed_file *files;
	uint32_t file_count;
	const struct listed_file *file; /* that is being read */
	struct input_progress progress;
	struct capture *capture;
	struct capture *saved; /* that the one path holds, or NULL */
	struct log_reader *logs;
	struct dump_set dumps;
	struct error *err;
	const char *first_problem;
	uint32_t ignored_count;
	uint32_t skipped_count;
	uint32_t capture_count;
	bool is_one_path;
};

static void loader_deinit(struct file_loader *loader)
{
	input_progress_end(&loader->progress);
	log_reader_destroy(loader->logs);
	capture_destroy(loader->capture);
	capture_destroy(loader->saved);
	arena_deinit(&loader->arena);
}

static void note_problem(struct file_loader *loader, const char *path, const char *problem)
{
	const char *text = arena_printf(&loader->arena, "%s: %s", path, problem);

	loader->first_problem = loader->first_problem ?: text;
	if (++loader->skipped_count <= NAMED_FILES_MAX)
		capture_add_gap(loader->capture, text, NULL);
}

static void list_file(struct file_loader *loader, const char *path, const struct stat *status,
		      bool is_named)
{
	uint32_t count = loader->seen.count;

	if (index_add(&loader->seen, &loader->arena, hash_number(status->st_dev, status->st_ino)) !=
	    count)
		return;
	loader->progress.total += S_ISREG(status->st_mode) ? status->st_size : 0;
	arena_push(&loader->arena, loader->files, loader->file_count,
		   (struct listed_file){ arena_printf(&loader->arena, "%s", path),
					 S_ISREG(status->st_mode) ? status->st_mtime : INT64_MAX,
					 is_named });
}

static void fts_closep(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

/* Anything but a regular file is passed over: opening a dump request's FIFO would block. */
static int list_folder(struct file_loader *loader, const char *path)
{
	_cleanup_(fts_closep) FTS *walk =
		fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);

	if (!walk)
		return error_set(loader->err, -errno, "cannot open %s", path);
	for (FTSENT *entry; (entry = fts_read(walk));) {
		bool is_hidden = entry->fts_level && *entry->fts_name == '.';
		uint32_t count = loader->seen.count;

		if (loader->seen.count > JOB_FILES_MAX)
			return error_say(loader->err, -E2BIG, "%s holds more than %d files", path,
					 JOB_FILES_MAX);
		if (entry->fts_info == FTS_D && entry->fts_level >= JOB_FOLDER_DEPTH_MAX)
			note_problem(loader, entry->fts_path, "it lies too many folders deep");
		/* Links can lead to one folder by any number of ways. */
		if (entry->fts_info == FTS_D &&
		    (is_hidden || entry->fts_level >= JOB_FOLDER_DEPTH_MAX ||
		     index_add(&loader->seen, &loader->arena,
			       hash_number(entry->fts_statp->st_dev, entry->fts_statp->st_ino)) !=
			     count))
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F && !is_hidden)
			list_file(loader, entry->fts_path, entry->fts_statp, false);
		else if (entry->fts_info == FTS_DNR)
			note_problem(loader, entry->fts_path,
				     arena_printf(&loader->arena, "it cannot be read: %s",
						  strerror(entry->fts_errno)));
	}
	return 0;
}

static int list_path(struct file_loader *loader, const char *path)
{
	struct stat status;

	if (text_equal(path, "-") ? fstat(STDIN_FILENO, &status) : stat(path, &status))
		return error_set(loader->err, -errno, "cannot read %s", path);
	if (S_ISDIR(status.st_mode) && !text_equal(path, "-"))
		return list_folder(loader, path);
	if ((S_ISCHR(status.st_mode) && !text_equal(path, "-")) || S_ISBLK(status.st_mode))
		return error_say(loader->err, -EINVAL, "%s is a device, not a file", path);
	list_file(loader, path, &status, true);
	return 0;
}

/* A crash of a file system leaves NULs in a log, so those alone make nothing binary. */
static bool is_binary(const struct input *input)
{
	size_t count = 0, nul_count = 0;

	for_each_item(byte, &input->start[0], input->start_size) {
		nul_count += !*byte;
		count += (unsigned char)*byte < ' ' && !strchr("\a\b\t\n\v\f\r\033", *byte);
	}
	return 100 * count > BINARY_PERCENT * (input->start_size - nul_count) ||
	       text_starts_with(input->start, "PK\3\4");
}

static bool is_utf16(const struct input *input)
{
	const char *start = input->start;

	return input->start_size >= 8 &&
	       (text_starts_with(start, "\xff\xfe") || text_starts_with(start, "\xfe\xff") ||
		(!start[0] != !start[1] && !start[0] == !start[2] && !start[1] == !start[3] &&
		 !start[0] == !start[4] && !start[1] == !start[5] && !start[0] == !start[6]));
}

static bool is_stacks_json(const struct input *input)
{
	return strstr(input->start, "\"os_thread_id\"") && strstr(input->start, "\"thread_name\"");
}

static int read_capture(struct file_loader *loader, struct input *input)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t size;

	loader->capture_count++;
	if (!loader->is_one_path || !loader->file->is_named || input->is_member) {
		loader->ignored_count++;
		return 0;
	}
	if (input_read_all(input, CAPTURE_FILE_BYTES_MAX, &bytes, &size))
		return error_say(loader->err, input->err.code, "%s: %s", input->path,
				 input->err.message);
	return capture_file_decode(bytes, size, input->path, loader->err, &loader->saved);
}

static void read_dump(struct file_loader *loader, struct input *input)
{
	_cleanup_(freep) char *bytes = NULL;
	struct dump dump = { 0 };
	size_t size;
	int result = input_read_all(input, DUMP_BYTES_MAX, &bytes, &size)
			     ?: dump_read(bytes, size, loader->capture, &input->err, &dump);

	if (result == -ENOMSG)
		loader->ignored_count++;
	else
		dump_set_add(&loader->dumps, input->path, input->modified_ns, &dump,
			     result ? input->err.message : NULL);
}

static int read_stacks_json(struct file_loader *loader, struct input *input)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t size;
	int result = input_read_all(input, STACKS_JSON_BYTES_MAX, &bytes, &size);
	size_t skipped = result ? 0 : strspn(bytes, "\xef\xbb\xbf");

	result = result
			 ?: log_reader_add_json(loader->logs, input->path, input->modified_ns,
						bytes + skipped, size - skipped);
	return result && !input->err.code
		       ? error_say(&input->err, result,
				   "it is not JSON as py-spy writes it, with nothing added or cut")
		       : result;
}

static void ignore(struct file_loader *loader, const struct input *input)
{
	loader->ignored_count++;
	dump_set_add_other(&loader->dumps, input->path, false);
}

static int read_input(void *context, struct input *input)
{
	struct file_loader *loader = context;
	int result = 0;

	if (capture_file_has_magic(input->start, input->start_size))
		return read_capture(loader, input);
	if (dump_file_is_dump(input->start, input->start_size))
		read_dump(loader, input);
	else if (!input->start_size && !input->err.code)
		dump_set_add_other(&loader->dumps, input->path, true);
	else if (is_utf16(input))
		result = error_say(&input->err, -EILSEQ, "it is not UTF-8 text; save it as UTF-8");
	else if (is_binary(input))
		ignore(loader, input);
	else if (is_stacks_json(input))
		result = read_stacks_json(loader, input);
	else
		result = log_reader_add(loader->logs, input->path, input->modified_ns, input_read,
					input, &input->err);

	/* In a folder, a file with no ends of lines is some other kind of file. */
	if (result == -ENOMEM || (result == -EFBIG && loader->file->is_named))
		return error_say(loader->err, result, "%s: %s", input->path, input->err.message);
	if (result)
		note_problem(loader, input->path, input->err.message);
	return 0;
}

static int compare_files(const void *a, const void *b)
{
	const struct listed_file *x = a, *y = b;

	return array_order(x->modified_s, y->modified_s) ?: strverscmp(x->path, y->path);
}

static int read_files(struct file_loader *loader)
{
	array_sort(loader->files, loader->file_count, compare_files);
	for_each_item(file, loader->files, loader->file_count) {
		struct error problem = { 0 };

		loader->file = file;

		int result =
			input_visit(file->path, &loader->progress, read_input, loader, &problem);

		if (result && !problem.code)
			return result;
		if (result)
			note_problem(loader, file->path, problem.message);
	}
	input_progress_end(&loader->progress);
	return 0;
}

static int refuse(const struct file_loader *loader, const char *name)
{
	const char *problem = loader->dumps.first_problem ?: loader->first_problem;

	if (problem)
		return error_say(loader->err, -EBADMSG, "nothing can be used: %s", problem);
	if (loader->dumps.first_empty)
		return error_say(loader->err, -ENOMSG, "%s is empty", loader->dumps.first_empty);
	error_say(
		loader->err, -ENOMSG,
		"%s is not a hangdx capture, holds no Flight Recorder dump or saved stack, and no "
		"line of it tells of a timeout or of a rank's failure",
		name);
	error_remedy(loader->err,
		     loader->capture_count
			     ? "to show a capture, name that one file"
			     : "give the standard error of all ranks, and of their launchers");
	return -ENOMSG;
}

static void add_gaps(struct file_loader *loader)
{
	const struct log_events *events = log_reader_events(loader->logs);
	uint32_t ignored = loader->ignored_count;

	for_each_item(file, events->files, events->file_count)
		ignored += !file->is_of_job;
	if (loader->skipped_count > NAMED_FILES_MAX)
		capture_add_gap(loader->capture,
				arena_printf(&loader->arena, "%u more files that could not be read",
					     loader->skipped_count - NAMED_FILES_MAX),
				NULL);
	if (ignored)
		capture_add_gap(
			loader->capture,
			arena_printf(&loader->arena,
				     "%u other file%s ignored: no dump, and no line from a rank",
				     ignored, ignored == 1 ? " was" : "s were"),
			NULL);
}

static int merge(struct file_loader *loader, const char *name)
{
	struct logged_job job;
	bool has_log = log_capture_prepare(log_reader_events(loader->logs), &job);
	int64_t dumped_ns = dump_set_choose(&loader->dumps, loader->capture);
	int64_t gap_ns = has_log && dumped_ns && job.attempt.latest_ns
				 ? job.attempt.latest_ns - dumped_ns
				 : 0;
	bool has_dumps = loader->dumps.usable_count;
	int order = llabs(gap_ns) > SAME_RUN_NS ? array_order(gap_ns, 0)
		    : has_log ? dump_set_compare(&loader->dumps, log_capture_compare, &job)
			      : 0;

	if (order) {
		capture_add_gap(loader->capture,
				order > 0 ? "the dumps: they are from an earlier run than the logs"
					  : "the logs: they are from an earlier run than the dumps",
				NULL);
		*(order > 0 ? &has_dumps : &has_log) = false;
	}
	if (!has_log && !has_dumps)
		return refuse(loader, name);

	int result = has_dumps ? dump_set_fill(&loader->dumps, loader->capture) : 0;

	result = result ?: has_log ? log_capture_fill(&job, loader->capture) : 0;
	add_gaps(loader);
	return result || loader->arena.failed
		       ? error_set(loader->err, result ?: -ENOMEM, "cannot read %s", name)
		       : 0;
}

int job_files_load(const char *const *paths, size_t count, struct error *err, struct capture **ret)
{
	_cleanup_(loader_deinit) struct file_loader loader = {
		.arena = ARENA_INIT(LIST_BYTES_MAX),
		.progress.is_shown =
			isatty(STDERR_FILENO) && !text_equal(getenv("TERM") ?: "dumb", "dumb"),
		.err = err,
		.is_one_path = count == 1,
	};
	const char *first = text_equal(*paths, "-") ? "standard input" : *paths;
	const char *name =
		count == 1 ? first
			   : arena_printf(&loader.arena, "%s and %zu more", first, count - 1);
	struct capture_info info = { .job.id = name,
				     .version = HANGDX_VERSION,
				     .source = CAPTURE_DUMPS };
	int result = 0;

	loader.dumps.arena = &loader.arena;
	if (capture_create(&info, &loader.capture) || log_reader_create(&loader.logs) ||
	    capture_add_host(loader.capture, &(struct host){ .status = HOST_ANSWERED }) < 0)
		return error_set(err, -ENOMEM, "cannot read %s", name);
	for (size_t i = 0; i < count && !result; i++)
		result = list_path(&loader, paths[i]);
	result = result ?: read_files(&loader);
	result = result ?: loader.saved ? 0 : merge(&loader, name);
	if (!result)
		*ret = loader.saved ? take_ptr(loader.saved) : take_ptr(loader.capture);
	return result;
}
