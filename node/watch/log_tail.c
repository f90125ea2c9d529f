// SPDX-License-Identifier: MIT
#include "node/watch/log_tail.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"

#define CHUNK_BYTES 65536
#define UNREAD_BYTES_MAX (4 << 20) /* of one second's growth, only the end is read */

struct log_tail {
	const char *path; /* NULL if it is known only by its descriptor */
	int fd;
	struct stat status;
	off_t offset;
	struct watchdog_reader reader;
};

static int open_regular(struct log_tail *tail, int folder_fd, const char *path)
{
	_cleanup_(closep) int handle = openat(folder_fd, path, O_PATH | O_CLOEXEC);
	_cleanup_(closep) int fd = file_reopen_regular(handle, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return fd < 0 ? fd : error_code(-errno);
	closep(&tail->fd);
	*tail = (struct log_tail){ .path = tail->path, .fd = take_fd(&fd), .status = status };
	return 0;
}

static int create_at(int folder_fd, const char *path, struct log_tail **ret)
{
	struct log_tail *tail = malloc(sizeof(*tail));

	*ret = tail;
	if (!tail)
		return -ENOMEM;
	*tail = (struct log_tail){ .fd = -1 };

	int result = open_regular(tail, folder_fd, path);

	tail->offset = tail->status.st_size;
	return result;
}

int log_tail_create(const char *path, struct log_tail **ret)
{
	create_at(AT_FDCWD, path, ret);
	if (!*ret)
		return -ENOMEM;
	(*ret)->path = path;
	return 0;
}

int log_tail_create_of_errors(const struct target *target, struct log_tail **ret)
{
	int result = create_at(target->proc_fd, "fd/2", ret);

	if (result)
		log_tail_destroy(take_ptr(*ret));
	return result;
}

void log_tail_destroy(struct log_tail *tail)
{
	if (tail)
		closep(&tail->fd);
	free(tail);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool log_tail_is_same(const struct log_tail *a, const struct log_tail *b)
{
	return a->fd >= 0 && b->fd >= 0 && is_same_file(&a->status, &b->status);
}

static void on_line(void *context, const struct watchdog_line *line)
{
	struct log_news *news = context;

	if (!news->has_timeout && !news->death)
		news->death = watchdog_line_death(line);
	news->has_timeout |= line->kind == WATCHDOG_TIMEOUT;
}

static void drain(struct log_tail *tail, struct log_news *news)
{
	char chunk[CHUNK_BYTES];
	struct stat status;

	if (tail->fd < 0 || fstat(tail->fd, &status))
		return;
	if (status.st_size < tail->offset) {
		tail->offset = 0; /* it was truncated */
		tail->reader.length = 0;
	}
	if (status.st_size - tail->offset > UNREAD_BYTES_MAX)
		tail->offset = status.st_size - UNREAD_BYTES_MAX;
	while (tail->offset < status.st_size) {
		ssize_t got = pread(tail->fd, chunk, sizeof(chunk), tail->offset);

		if (got <= 0)
			break;
		tail->offset += got;
		watchdog_reader_feed(&tail->reader, chunk, got, on_line, news);
	}
}

struct log_news log_tail_read(struct log_tail *tail)
{
	struct log_news news = { 0 };
	struct stat status;

	drain(tail, &news);
	if (tail->path && !stat(tail->path, &status) &&
	    (tail->fd < 0 || !is_same_file(&status, &tail->status)) &&
	    !open_regular(tail, AT_FDCWD, tail->path))
		drain(tail, &news);
	return news;
}
