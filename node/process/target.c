// SPDX-License-Identifier: MIT
#include "node/process/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"
#include "node/process/procfs.h"

#define PROC_PATH_MAX 64

struct tid_pair {
	uint32_t outer;
	uint32_t inner;
};

static int read_identity(struct target *target)
{
	struct procfs_status status;
	struct procfs_stat stat;
	int result = procfs_read_stat(target->proc_fd, 0, &stat)
			     ?: procfs_read_status(target->proc_fd, 0, &status);

	if (result)
		return result;
	target->start_ticks = stat.start_ticks;
	target->uid = status.uid;
	target->gid = status.gid;
	target->in_pid_namespace = status.id_count > 1;
	return 0;
}

int target_create(uint32_t pid, uint64_t start_ticks, struct error *err, struct target **ret)
{
	_cleanup_(target_destroyp) struct target *target = calloc(1, sizeof(*target));

	if (!target)
		return error_set(err, -ENOMEM, "cannot open process %u", pid);
	target->pid = pid;
	target->proc_fd = procfs_open(pid);
	target->live_tid = pid;
	target->live_fd = target->proc_fd;

	int result = target->proc_fd < 0 ? target->proc_fd : read_identity(target);

	if (result == -ESRCH || (!result && start_ticks && start_ticks != target->start_ticks))
		return error_say(err, -ESRCH, "process %u has exited", pid);
	if (result)
		return error_set(err, result, "cannot open process %u", pid);
	*ret = take_ptr(target);
	return 0;
}

void target_destroy(struct target *target)
{
	if (!target)
		return;
	if (target->live_fd != target->proc_fd)
		closep(&target->live_fd);
	closep(&target->proc_fd);
	mappings_deinit(&target->mappings);
	free(target->tids);
	free(target);
}

static bool switch_live_thread(struct target *target)
{
	uint32_t tid = procfs_other_thread(target->proc_fd, target->live_tid);
	int fd = tid ? procfs_open(tid) : -ESRCH; /* unlike task/TID, this has map_files */

	if (fd < 0)
		return false;
	if (target->live_fd != target->proc_fd)
		close(target->live_fd);
	target->live_tid = tid;
	target->live_fd = fd;
	return true;
}

static bool is_data_file(const struct mapping *mapping)
{
	static const char *const in_memory[] = { "/dev/shm/", "/dev/zero", "/memfd:", "/SYSV",
						 "/anon_hugepage" };

	if (!mapping || !mapping->inode || mapping->of_program || mapping->path[0] != '/')
		return false;
	for_each_item(prefix, in_memory, ARRAY_SIZE(in_memory))
		if (text_starts_with(mapping->path, *prefix))
			return false;
	return true;
}

static ssize_t copy_through_file(const struct target *target, uint64_t address, size_t size,
				 void *ret)
{
	_cleanup_(closep) int fd = openat(target->live_fd, "mem", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? -ESRCH : errno == EACCES ? -EPERM : error_code(-errno);

	ssize_t got = TEMP_FAILURE_RETRY(pread(fd, ret, size, (off_t)address));

	/* The file of a thread that has ended is empty. */
	return got < 0 ? -EFAULT : got || !size ? got : -ESRCH;
}

static ssize_t copy_memory(const struct target *target, uint64_t address, size_t size, void *ret)
{
	/* Unlike /proc/PID/mem, this lets go of mmap_lock while it waits for a page. */
	struct iovec ours = { ret, size }, theirs = { (void *)(uintptr_t)address, size };
	ssize_t got = process_vm_readv(target->live_tid, &ours, 1, &theirs, 1, 0);

	if (got < 0 && errno == ENOSYS) /* as in gVisor's older releases */
		return copy_through_file(target, address, size, ret);
	return got < 0 ? error_code(-errno) : got;
}

ssize_t target_read_some(struct target *target, uint64_t address, size_t size, void *ret)
{
	const struct mapping *mapping = mappings_find(&target->mappings, address);

	if (size > TARGET_READ_MAX)
		return -E2BIG;
	if (is_data_file(mapping) && target_still_maps(target, mapping))
		return -EFAULT;

	ssize_t got = copy_memory(target, address, size, ret);

	return got == -ESRCH && switch_live_thread(target) ? copy_memory(target, address, size, ret)
							   : got;
}

int target_read(struct target *target, uint64_t address, size_t size, void *ret)
{
	ssize_t got = target_read_some(target, address, size, ret);

	return got < 0 ? got : (size_t)got == size ? 0 : -EFAULT;
}

int target_read_string(struct target *target, uint64_t address, size_t size, char *ret)
{
	ssize_t got = target_read_some(target, address, size - 1, ret);

	ret[got < 0 ? 0 : got] = '\0';
	if (got < 0)
		return got;
	return (size_t)got == size - 1 || memchr(ret, '\0', got) ? 0 : -EFAULT;
}

int target_refresh_mappings(struct target *target)
{
	char *text, byte;

	target_read(target, 0, 1, &byte); /* finds a live thread */

	int result = file_read(target->live_fd, "maps", MAPPINGS_TEXT_MAX, &text, NULL);

	if (result)
		return result == -ENOENT ? -ESRCH : result == -EACCES ? -EPERM : result;
	return mappings_parse(&target->mappings, text);
}

int target_mappings(struct target *target, const struct mappings **ret)
{
	*ret = &target->mappings;
	return target->mappings.generation ? 0 : target_refresh_mappings(target);
}

static void map_file_path(const struct mapping *mapping, char ret[PROC_PATH_MAX])
{
	snprintf(ret, PROC_PATH_MAX, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
}

bool target_still_maps(const struct target *target, const struct mapping *mapping)
{
	char link[PROC_PATH_MAX], path[PATH_MAX];
	size_t expected = strlen(mapping->path);

	map_file_path(mapping, link);

	ssize_t length = readlinkat(target->live_fd, link, path, sizeof(path));

	/* A deleted file's link has a suffix. */
	return length >= (ssize_t)expected && (length > (ssize_t)expected) == mapping->deleted &&
	       memcmp(path, mapping->path, expected) == 0;
}

static int open_link(const struct target *target, const char *link, uint64_t inode)
{
	_cleanup_(closep) int path_fd = openat(target->live_fd, link, O_PATH | O_CLOEXEC);

	return file_reopen_regular(path_fd, inode);
}

/* The user's rights are also the ones that work on NFS with root_squash, and on FUSE. */
static int open_as_user(const struct target *target, const char *path, uint64_t inode)
{
	_cleanup_(closep) int root_fd = openat(target->live_fd, "root", O_PATH | O_CLOEXEC);

	if (root_fd < 0)
		return error_code(-errno);
	if (geteuid() != 0 || target->uid == 0)
		return file_open_below(root_fd, path, inode);

	int gid = setfsgid(target->gid), uid = setfsuid(target->uid);
	int fd = file_open_below(root_fd, path, inode);

	setfsuid(uid);
	setfsgid(gid);
	return fd;
}

int target_open_path(const struct target *target, const char *path)
{
	return open_as_user(target, path, 0);
}

int target_open_mapping(const struct target *target, const struct mapping *mapping)
{
	char link[PROC_PATH_MAX];

	if (!mapping->inode)
		return -ENOENT;
	map_file_path(mapping, link);

	int fd = open_link(target, link, 0); /* needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE */

	if (fd >= 0)
		return fd;
	fd = mapping->deleted ? -ESTALE : open_as_user(target, mapping->path, mapping->inode);
	if (fd >= 0)
		return fd;

	int program_fd = open_link(target, "exe", mapping->inode);

	return program_fd >= 0 ? program_fd : fd;
}

uint32_t target_inner_tid(struct target *target, uint32_t tid)
{
	struct procfs_status status;

	if (!tid || !target->in_pid_namespace)
		return tid;
	return procfs_read_status(target->proc_fd, tid, &status) ? 0
								 : status.ids[status.id_count - 1];
}

static int compare_inner(const void *a, const void *b)
{
	return array_order(((const struct tid_pair *)a)->inner,
			   ((const struct tid_pair *)b)->inner);
}

static void list_tids(struct target *target)
{
	_cleanup_(closedirp) DIR *folder = procfs_list(target->proc_fd, "task");
	size_t capacity = target->tid_count;

	target->tid_count = 0;
	for (uint32_t tid; procfs_next_number(folder, &tid);)
		if (array_reserve(target->tids, capacity, target->tid_count + 1) == 0)
			target->tids[target->tid_count++] =
				(struct tid_pair){ tid, target_inner_tid(target, tid) };
	array_sort(target->tids, target->tid_count, compare_inner);
}

static uint32_t listed_outer_tid(const struct target *target, uint32_t inner_tid)
{
	const struct tid_pair key = { .inner = inner_tid }, *pair = NULL;

	if (target->tid_count)
		pair = bsearch(&key, target->tids, target->tid_count, sizeof(key), compare_inner);
	return pair ? pair->outer : 0;
}

uint32_t target_outer_tid(struct target *target, uint32_t inner_tid)
{
	if (!inner_tid)
		return 0;
	if (!target->in_pid_namespace)
		return procfs_has_thread(target->proc_fd, inner_tid) ? inner_tid : 0;

	uint32_t tid = listed_outer_tid(target, inner_tid);

	if (tid && target_inner_tid(target, tid) == inner_tid)
		return tid;
	list_tids(target);
	return listed_outer_tid(target, inner_tid);
}
