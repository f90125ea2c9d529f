// SPDX-License-Identifier: MIT
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define READ_STEP 16384
#define LINKS_MAX 40 /* as in the kernel */

int file_read(int dir_fd, const char *path, size_t limit, char **ret, size_t *ret_size)
{
	/* O_NONBLOCK only for the open: a pipe with no writer would hold that up for ever. */
	_cleanup_(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	_cleanup_(freep) char *bytes = NULL;
	size_t size = 0, capacity = 0;
	struct stat status;
	ssize_t got;

	if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return error_code(-errno);
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (uint64_t)status.st_size > limit)
		return -EFBIG;
	do {
		if (array_reserve(bytes, capacity, size + READ_STEP))
			return -ENOMEM;
		got = TEMP_FAILURE_RETRY(read(fd, bytes + size, capacity - size - 1));
		if (got < 0)
			return error_code(-errno);
		size += got;
		if (size > limit)
			return -EFBIG;
	} while (got);

	bytes[size] = '\0';
	*ret = take_ptr(bytes);
	if (ret_size)
		*ret_size = size;
	return 0;
}

ssize_t file_read_start(int dir_fd, const char *path, char *buffer, size_t size)
{
	_cleanup_(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));

	buffer[got < 0 ? 0 : got] = '\0';
	return got < 0 ? error_code(-errno) : got;
}

int file_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (put < 0)
			return -errno;
		done += put;
	}
	return 0;
}

static int write_in_place(const char *path, const void *bytes, size_t size)
{
	_cleanup_(closep) int fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return -errno;
	return file_write_all(fd, bytes, size);
}

static int write_and_rename(const char *path, const void *bytes, size_t size, mode_t mode)
{
	char temporary[PATH_MAX + 64];

	snprintf(temporary, sizeof(temporary), "%s.%d-%x.tmp", path, getpid(),
		 (unsigned)clock_monotonic_ns());
	_cleanup_(closep) int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return -errno;

	int result = file_write_all(fd, bytes, size);
	if (!result && (fsync(fd) < 0 || rename(temporary, path) < 0))
		result = -errno;
	if (result)
		unlink(temporary);
	return result;
}

/* Unlike realpath(), this also follows a link to a file that is not there yet. */
static int follow_links(const char *path, char ret[PATH_MAX])
{
	char target[PATH_MAX];

	if (snprintf(ret, PATH_MAX, "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (int links = 0; links < LINKS_MAX; links++) {
		ssize_t length = readlink(ret, target, sizeof(target));

		if (length <= 0)
			return 0;

		size_t kept = *target == '/' ? 0 : text_basename(ret) - ret;
		if (kept + length >= PATH_MAX)
			return -ENAMETOOLONG;
		memcpy(ret + kept, target, length);
		ret[kept + length] = '\0';
	}
	return -ELOOP;
}

static bool is_standard_output(const struct stat *file)
{
	struct stat output;

	return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file->st_dev &&
	       output.st_ino == file->st_ino;
}

static int replace(const char *path, const void *bytes, size_t size, mode_t mode)
{
	char target[PATH_MAX];
	struct stat status;

	if (stat(path, &status) == 0) {
		if (!S_ISREG(status.st_mode))
			return write_in_place(path, bytes, size);
		/* As in `-o /dev/stdout >> log`, where a new file would lose the log. */
		if (is_standard_output(&status))
			return file_write_all(STDOUT_FILENO, bytes, size);
		mode &= status.st_mode;
	}
	return follow_links(path, target) ?: write_and_rename(target, bytes, size, mode);
}

int file_replace(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
	int result = replace(path, bytes, size, mode);

	return result ? error_set(err, result, "cannot write %s", path) : 0;
}

bool file_is_same(const char *a, const char *b)
{
	struct stat left, right;

	return stat(a, &left) == 0 && stat(b, &right) == 0 && S_ISREG(left.st_mode) &&
	       left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

int file_reopen_regular(int path_fd, uint64_t inode)
{
	char path[32];
	struct stat status;

	if (path_fd < 0 || fstat(path_fd, &status) < 0)
		return error_code(-errno);
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	/* Not the device too: overlayfs and btrfs report another one in the list of mappings. */
	if (inode && status.st_ino != inode)
		return -ESTALE;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_code(-errno) : fd;
}

static bool is_own_root(int root_fd)
{
	struct stat own, other;

	return stat("/", &own) == 0 && fstat(root_fd, &other) == 0 && own.st_dev == other.st_dev &&
	       own.st_ino == other.st_ino;
}

/* A symbolic link or ".." could lead out of the root. Return: as openat(). */
static int open_without_links(int root_fd, const char *path)
{
	char copy[PATH_MAX];
	int fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);

	snprintf(copy, sizeof(copy), "%s", path);
	for (char *rest = copy, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		_cleanup_(closep) int parent = fd;

		errno = EXDEV;
		fd = strcmp(name, "..")
			     ? openat(parent, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC)
			     : -1;
	}
	return fd;
}

int file_open_below(int root_fd, const char *path, uint64_t inode)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	_cleanup_(closep) int path_fd = syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

	/* Before Linux 5.6, and under old seccomp profiles. */
	if (path_fd < 0 && (errno == ENOSYS || errno == EPERM))
		path_fd = inode || is_own_root(root_fd)
				  ? openat(root_fd, path + strspn(path, "/"), O_PATH | O_CLOEXEC)
				  : open_without_links(root_fd, path);
	return file_reopen_regular(path_fd, inode);
}
