// SPDX-License-Identifier: MIT
#include "coordinator/job_files/input.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define BLOCK_BYTES (128 << 10)
#define DRAW_INTERVAL_NS (200 * NS_PER_MS)
#define BAR_WIDTH 30

static void draw(struct input_progress *progress, uint64_t own)
{
	uint64_t done = progress->done + own;
	int64_t now_ns = clock_monotonic_ns();

	progress->drawn_ns = progress->drawn_ns ?: now_ns;
	if (now_ns - progress->drawn_ns < DRAW_INTERVAL_NS)
		return;
	progress->drawn_ns = now_ns;
	progress->is_drawn = true;
	fprintf(stderr, "\r\033[Kreading ");
	if (progress->total >= done && done) {
		int filled = (int)((double)done / progress->total * BAR_WIDTH);

		fprintf(stderr, "[%.*s%*s] ", filled, "##############################",
			BAR_WIDTH - filled, "");
	}
	fprintf(stderr, "%llu MB", (unsigned long long)done / 1000000);
}

void input_progress_end(struct input_progress *progress)
{
	if (progress->is_drawn)
		fputs("\r\033[K", stderr);
	progress->is_drawn = false;
}

static int refuse(struct archive *archive, struct error *err)
{
	int code = archive_errno(archive);
	const char *text = archive_error_string(archive);

	if (code > 0 && code != EILSEQ && code != EINVAL)
		return error_say(err, -EIO, "it cannot be read: %s", strerror(code));
	return error_say(err, -EBADMSG, "it is damaged or cut short: %s",
			 text ?: "it cannot be unpacked");
}

static ssize_t read_packed(struct input *input, char *bytes, size_t size)
{
	ssize_t got = archive_read_data(input->archive, bytes, size);
	uint64_t packed = archive_filter_bytes(input->archive, -1);

	if (input->progress->is_shown)
		draw(input->progress, packed);
	if (got < 0)
		return refuse(input->archive, &input->err);
	/* A sparse member of a tar archive unpacks to more than its filter has seen. */
	input->unpacked += got;
	if (input->unpacked > INPUT_BYTES_MAX)
		return error_say(&input->err, -EFBIG, "it holds more than %llu GiB",
				 INPUT_BYTES_MAX >> 30);
	if (input->unpacked > INPUT_EXPANSION_FLOOR + packed * INPUT_EXPANSION_MAX)
		return error_say(
			&input->err, -EFBIG,
			"it unpacks to more than %d times its size; if that is right, unpack "
			"it into a pipe",
			INPUT_EXPANSION_MAX);
	return got;
}

ssize_t input_read(void *context, char *bytes, size_t size)
{
	struct input *input = context;
	size_t count = MIN(size, input->start_size - input->start_taken);

	memcpy(bytes, input->start + input->start_taken, count);
	input->start_taken += count;
	return count ? (ssize_t)count : input->err.code ?: read_packed(input, bytes, size);
}

int input_read_all(struct input *input, size_t limit, char **ret, size_t *ret_size)
{
	_cleanup_(freep) char *bytes = NULL;
	size_t capacity = 0, size = 0;

	for (ssize_t got = 1; got; size += got) {
		if (size > limit || (!input->is_member && input->file_size > limit))
			return error_say(&input->err, -EFBIG, "it is larger than %zu %s",
					 limit >> (limit >> 30 ? 30 : 20),
					 limit >> 30 ? "GiB" : "MiB");
		if (array_reserve(bytes, capacity, size + BLOCK_BYTES + 1))
			return error_say(&input->err, -ENOMEM, "there is not enough memory");
		got = input_read(input, bytes + size, BLOCK_BYTES);
		if (got < 0)
			return (int)got;
	}
	bytes[size] = '\0';
	*ret = take_ptr(bytes);
	*ret_size = size;
	return 0;
}

static void read_start(struct input *input)
{
	input->start_size = input->start_taken = 0;
	input->err = (struct error){ 0 };
	for (ssize_t got = 1; got > 0 && input->start_size < INPUT_START_BYTES;) {
		got = read_packed(input, input->start + input->start_size,
				  INPUT_START_BYTES - input->start_size);
		input->start_size += MAX(got, 0);
	}
	input->start[input->start_size] = '\0';
}

static int visit_entries(struct input *input, const char *path, input_visit_function visit,
			 void *context, struct error *err)
{
	struct archive_entry *entry;
	char member[2 * PATH_MAX];
	int status, result = 0;

	while (!result &&
	       (status = archive_read_next_header(input->archive, &entry)) >= ARCHIVE_WARN &&
	       status != ARCHIVE_EOF) {
		input->is_member = archive_format(input->archive) != ARCHIVE_FORMAT_RAW;
		if (input->is_member &&
		    (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry)))
			continue;
		if (input->is_member) {
			snprintf(member, sizeof(member), "%s/%s", path,
				 archive_entry_pathname(entry) ?: "");
			input->modified_ns =
				MIN(MAX(archive_entry_mtime(entry), 0), TIME_MAX_NS / NS_PER_S) *
				NS_PER_S;
		}
		input->path = input->is_member ? member : path;
		read_start(input);
		result = visit(context, input);
		if (!input->is_member || input->err.code == -EBADMSG)
			break;
	}
	input->path = path;
	if (!result && status == ARCHIVE_EOF && !input->is_member)
		return visit(context, input);
	return result ?: status < ARCHIVE_WARN ? refuse(input->archive, err) : 0;
}

static void archive_freep(struct archive **archive)
{
	archive_read_free(*archive);
}

int input_visit(const char *path, struct input_progress *progress, input_visit_function visit,
		void *context, struct error *err)
{
	bool is_standard = text_equal(path, "-");
	_cleanup_(closep) int fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					       : open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_say(err, -EIO, "it cannot be read: %s", strerror(errno));

	_cleanup_(archive_freep) struct archive *archive = archive_read_new();
	struct input input = { .archive = archive,
			       .progress = progress,
			       .file_size = S_ISREG(status.st_mode) ? status.st_size : 0 };

	input.modified_ns =
		S_ISREG(status.st_mode)
			? MIN(MAX(status.st_mtime, 0), TIME_MAX_NS / NS_PER_S) * NS_PER_S
			: clock_wall_ns();
	if (!archive)
		return error_say(err, -ENOMEM, "there is not enough memory");
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	/* A log that was rotated by truncation begins with NULs, as an empty archive does. */
	if (strstr(text_basename(path), ".tar") || text_ends_with(path, ".tgz"))
		archive_read_support_format_tar(archive);
	archive_read_support_format_empty(archive);
	archive_read_support_format_raw(archive);
	if (archive_read_open_fd(archive, fd, BLOCK_BYTES))
		return refuse(archive, err);

	int result =
		visit_entries(&input, is_standard ? "standard input" : path, visit, context, err);

	progress->done +=
		S_ISREG(status.st_mode) ? status.st_size : archive_filter_bytes(archive, -1);
	return result;
}
