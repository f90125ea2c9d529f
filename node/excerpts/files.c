// SPDX-License-Identifier: MIT
#include "node/excerpts/files.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/excerpts/output.h"
#include "node/process/procfs.h"
#include "node/process/rights.h"
#include "protocol/libraries/libraries.h"
#include "protocol/log_text.h"
#include "protocol/secrets.h"

#define CLOCK_SLACK_NS (2 * NS_PER_S) /* a file server has a clock of its own */
#define FORKS_MAX 8		      /* in a row, with no exec */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* clang-format off */
const struct codec_type files_answer_codec = CODEC_TYPE(files_answer,
	CODEC_STRUCT(1, files_answer, excerpts, excerpts_codec),
	CODEC_TEXT(2, files_answer, changed_file),
	CODEC_BOOL(3, files_answer, is_log_denied),
	CODEC_BOOL(4, files_answer, is_other_user));
/* clang-format on */

struct files_reader {
	struct files_order order;
	struct arena *arena;
	struct files_answer *answer;
	int root_fd;
	char folder[PATH_MAX]; /* the process's working one */
	int64_t started_ns;
	int64_t loaded_ns; /* its code is no older than this */
};

bool files_has_source(const struct frame *frame)
{
	if (!frame->line || !*frame->file || *frame->file == '<')
		return false;
	if (frame->kind == FRAME_PYTHON)
		return !frame_file_is_library(frame->file);
	return frame->kind == FRAME_NATIVE && *frame->file == '/' &&
	       !strstr(frame->module, ".so") &&
	       !library_name_is(NAME_PLUMBING_OBJECT, text_basename(frame->module));
}

static int64_t written_ns(const struct stat *status)
{
	return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

/* The last @limit bytes of a file, with a NUL after them; or NULL. The caller frees them. */
static char *read_end(int fd, const struct stat *status, off_t limit, size_t *ret_size)
{
	size_t size = MIN(status->st_size, limit);
	char *text = malloc(size + 1);
	ssize_t got = text ? pread(fd, text, size, status->st_size - (off_t)size) : -1;

	*ret_size = MAX(got, 0);
	if (text)
		text[*ret_size] = '\0';
	return text;
}

/* Take from each line of a container's log what the job wrote. Return: the new size. */
static size_t unwrap(char *text, enum output_format format)
{
	char *out = text;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		json_auto_t *object = format == OUTPUT_DOCKER ? json_loads(line, 0, NULL) : NULL;
		const char *written = json_string_value(json_object_get(object, "log"));
		char flag = 0;
		int start = 0;

		if (written) {
			out = stpcpy(out, written);
		} else if (!object && sscanf(line, "%*s std%*s %c%n", &flag, &start) == 1) {
			written = line + start + (line[start] == ' ');

			size_t length = strlen(written);

			out = (char *)memmove(out, written, length) + length;
			if (flag == 'F') /* and not a part of a longer line */
				*out++ = '\n';
		}
	}
	*out = '\0';
	return out - text;
}

/* Only its holder's user can reach a file through a descriptor. Others must pass its folders. */
static int open_log(const struct files_reader *reader, const struct output *output)
{
	struct stat status;

	if (!output->is_forwarded || output->holder_uid == geteuid())
		return file_reopen_regular(output->path_fd, 0);
	if (fstat(output->path_fd, &status))
		return error_code(-errno);
	return file_open_below(reader->root_fd, output->path, status.st_ino);
}

static void read_log(struct files_reader *reader, const struct output *output)
{
	struct excerpts *excerpts = &reader->answer->excerpts;
	_cleanup_(closep) int fd = open_log(reader, output);
	struct stat status;
	size_t size;

	reader->answer->is_log_denied |= fd == -EACCES;
	if (fd < 0 || fstat(fd, &status) ||
	    written_ns(&status) < reader->started_ns - CLOCK_SLACK_NS)
		return;

	struct log_excerpt log = { .path = arena_text(reader->arena, output->path,
						      strlen(output->path)),
				   .file_id = hash_number(status.st_dev, status.st_ino),
				   .inode = status.st_ino,
				   .written_ns = written_ns(&status),
				   .is_forwarded = output->is_forwarded };

	if (excerpts->log_count && excerpts->logs->file_id == log.file_id)
		return;

	_cleanup_(freep) char *text = read_end(fd, &status, LOG_END_BYTES_MAX, &size);
	if (!text)
		return;

	/* A secret that has lost its start might not be recognised. */
	size_t skipped = status.st_size > LOG_END_BYTES_MAX ? strcspn(text, "\r\n") : 0;

	size = output->format ? unwrap(text + skipped, output->format) : size - skipped;
	log_text_excerpt(text + skipped, size, reader->order.tag, reader->arena, &log);
	if (log.line_count)
		arena_push(reader->arena, excerpts->logs, excerpts->log_count, log);
}

/* Python takes any of the three usual ends of a line. */
static const char *next_line(const char *at)
{
	at += strcspn(at, "\r\n");
	return at + (text_starts_with(at, "\r\n") ? 2 : *at != '\0');
}

/* Add the text of the @count lines of one file, which are in order. */
static void read_source(struct files_reader *reader, const struct source_line *lines, size_t count)
{
	struct excerpts *excerpts = &reader->answer->excerpts;
	const char *path = *lines->file == '/' ? lines->file
					       : arena_printf(reader->arena, "%s/%s",
							      reader->folder, lines->file);
	_cleanup_(closep) int fd = file_open_below(reader->root_fd, path, 0);
	struct stat status;
	size_t size;

	if (fd < 0 || fstat(fd, &status) || status.st_size > SOURCE_FILE_BYTES_MAX)
		return;
	if (written_ns(&status) > reader->loaded_ns + CLOCK_SLACK_NS) {
		reader->answer->changed_file = lines->file;
		return;
	}

	_cleanup_(freep) char *text = read_end(fd, &status, SOURCE_FILE_BYTES_MAX, &size);
	const char *at = text ?: "";
	uint32_t number = 1;

	at += text_starts_with(at, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	for_each_item(line, lines, count) {
		for (; *at && number < line->line; number++)
			at = next_line(at);
		if (*at && excerpts->source_count < EXCERPT_SOURCES_MAX)
			arena_push(reader->arena, excerpts->sources, excerpts->source_count,
				   (struct source_line){
					   line->file,
					   secrets_mask(reader->arena, at, strcspn(at, "\r\n")),
					   line->line });
	}
}

static int compare_lines(const void *a, const void *b)
{
	const struct source_line *left = a, *right = b;

	return strcmp(left->file, right->file) ?: array_order(left->line, right->line);
}

static void read_sources(struct files_reader *reader)
{
	struct source_line *lines = reader->order.sources;
	uint32_t count = reader->order.source_count;

	array_sort(lines, count, compare_lines);
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		while (end < count && text_equal(lines[end].file, lines[first].file))
			end++;
		read_source(reader, lines + first, end - first);
	}
}

static void want_sources_of(struct files_reader *reader, const struct log_traceback *traceback)
{
	struct files_order *order = &reader->order;
	uint32_t left = SOURCES_PER_STACK_MAX;

	for_each_item(frame, traceback->frames, traceback->frame_count)
		if (left && files_has_source(frame) && left--)
			arena_push(reader->arena, order->sources, order->source_count,
				   (struct source_line){ frame->file, "", frame->line });
}

static int64_t start_time_ns(uint64_t start_ticks)
{
	struct timespec since_boot;

	clock_gettime(CLOCK_BOOTTIME, &since_boot);
	return clock_wall_ns() - since_boot.tv_sec * NS_PER_S - since_boot.tv_nsec +
	       (int64_t)start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

/* A forked worker runs the code that its parent had loaded, however late it began. */
static uint64_t program_start_ticks(uint32_t pid, uint64_t start_ticks)
{
	struct procfs_stat stat = { .is_forked = true, .parent_pid = pid };
	char programs[2][PATH_MAX] = { "" };

	for (int i = 0; stat.is_forked && i <= FORKS_MAX; i++) {
		_cleanup_(closep) int proc_fd = procfs_open(stat.parent_pid);
		char *program = memset(programs[i > 0], 0, PATH_MAX);

		/* An orphan's parent runs another program. */
		if (readlinkat(proc_fd, "exe", program, PATH_MAX - 1) < 0 ||
		    !text_equal(program, *programs) || procfs_read_stat(proc_fd, 0, &stat))
			break;
		start_ticks = stat.start_ticks;
	}
	return start_ticks;
}

bool files_read(uint32_t pid, uint64_t start_ticks, struct files_order order, struct arena *arena,
		struct files_answer *ret)
{
	_cleanup_(target_destroyp) struct target *target = NULL;
	struct output outputs[EXCERPT_LOGS_MAX];
	struct file_rights rights;
	size_t count = 0;

	if (target_create(pid, start_ticks, NULL, &target) ||
	    rights_of_process(target->proc_fd, &rights))
		return false;

	_cleanup_(closep) int root_fd = openat(target->proc_fd, "root", O_PATH | O_CLOEXEC);
	struct files_reader reader = {
		.order = order,
		.arena = arena,
		.answer = ret,
		.root_fd = root_fd,
		.started_ns = start_time_ns(start_ticks),
		.loaded_ns = start_time_ns(program_start_ticks(pid, start_ticks)),
	};

	*ret = (struct files_answer){ .changed_file = "" };
	if (readlinkat(target->proc_fd, "cwd", reader.folder, sizeof(reader.folder) - 1) < 0)
		return false;
	for (int number = STDOUT_FILENO; order.wants_logs && number <= STDERR_FILENO; number++)
		count += output_find(pid, number, &outputs[count]);
	if (!rights_assume(&rights))
		return false;
	ret->is_other_user = geteuid() != rights.uid;
	if (ret->is_other_user)
		return true;
	for_each_item(output, &outputs[0], count)
		read_log(&reader, output);
	for_each_item(log, ret->excerpts.logs, ret->excerpts.log_count)
		if (log->traceback)
			want_sources_of(&reader, log->traceback);
	read_sources(&reader);
	return !arena->failed;
}
