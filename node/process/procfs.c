// SPDX-License-Identifier: MIT
#include "node/process/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

#define ENTRY_PATH_MAX 64
#define PID_TEXT_MAX 8 /* with the space after it */
#define STATUS_USUAL_BYTES 4096
#define STATUS_BYTES_MAX (1 << 20) /* it lists every group of the user */

/* From the kernel's include/linux/sched.h. */
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* Fields of `stat`, numbered as in proc(5). */
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_REAPED_MINOR_FAULTS = 11,
	STAT_REAPED_MAJOR_FAULTS = 13,
	STAT_USER_TICKS = 14,
	STAT_SYSTEM_TICKS = 15,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_RESIDENT = 24,
	STAT_CPU = 39,
};

static int translate(int code)
{
	return code == -ENOENT ? -ESRCH : code == -EACCES ? -EPERM : code;
}

int procfs_open(uint32_t pid)
{
	char path[ENTRY_PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%u", pid);

	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? translate(error_code(-errno)) : fd;
}

static const char *entry_path(uint32_t tid, const char *name, char ret[ENTRY_PATH_MAX])
{
	if (!tid)
		return name;
	snprintf(ret, ENTRY_PATH_MAX, "task/%u/%s", tid, name);
	return ret;
}

ssize_t procfs_read(int proc_fd, uint32_t tid, const char *name, char *buffer, size_t size)
{
	char path[ENTRY_PATH_MAX];
	ssize_t length = file_read_start(proc_fd, entry_path(tid, name, path), buffer, size);

	return length < 0 ? translate((int)length) : length;
}

/* Whether the kernel has no such file, as opposed to the thread's having gone. */
static bool lacks_file(int proc_fd, uint32_t tid, const char *name)
{
	char path[ENTRY_PATH_MAX];

	return faccessat(proc_fd, entry_path(tid, name, path), F_OK, 0) && errno == ENOENT &&
	       !faccessat(proc_fd, entry_path(tid, "stat", path), F_OK, 0);
}

int procfs_read_stat(int proc_fd, uint32_t tid, struct procfs_stat *ret)
{
	uint64_t fields[STAT_CPU + 1];
	char text[1024];
	ssize_t length = procfs_read(proc_fd, tid, "stat", text, sizeof(text));

	if (length < 0)
		return (int)length;

	/* The name may hold brackets and spaces. */
	char *name = strchr(text, '('), *end = strrchr(text, ')');

	if (!name || !end || end < name || strlen(end) < sizeof(") S"))
		return -EBADMSG;

	char *at = end + strlen(") S");

	for (int field = STAT_PARENT; field <= STAT_CPU; field++)
		fields[field] = strtoull(at, &at, 10);
	*ret = (struct procfs_stat){
		.state = end[2],
		.is_kernel_thread = fields[STAT_FLAGS] & PF_KTHREAD,
		.is_forked = fields[STAT_FLAGS] & PF_FORKNOEXEC,
		.parent_pid = fields[STAT_PARENT],
		.thread_count = fields[STAT_THREADS],
		.cpu_ticks = fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS],
		.start_ticks = fields[STAT_START],
		.resident_pages = fields[STAT_RESIDENT],
		.reaped_faults =
			fields[STAT_REAPED_MINOR_FAULTS] + fields[STAT_REAPED_MAJOR_FAULTS],
		.cpu = fields[STAT_CPU],
	};
	snprintf(ret->name, sizeof(ret->name), "%.*s", (int)(end - name - 1), name + 1);
	return 0;
}

uint64_t procfs_number_after(const char *text, const char *key)
{
	return strtoull(text_after(text, key), NULL, 10);
}

/* Each number has a tab before it. Return: how many were read, at most @limit. */
static uint32_t numbers_after(const char *text, const char *key, uint32_t limit, uint32_t *ret)
{
	char *at = (char *)text_after(text, key);
	uint32_t count = 0;

	while (*at == '\t' && count < limit)
		ret[count++] = strtoul(at + 1, &at, 10);
	return count;
}

/* The kernel escapes a newline in the name, so a key that starts with one is the kernel's own. */
static int parse_status(const char *text, struct procfs_status *ret)
{
	const char *name = text_after(text, "Name:\t");
	uint32_t uids[3];

	if (numbers_after(text, "\nUid:", ARRAY_SIZE(uids), uids) != ARRAY_SIZE(uids))
		return -EBADMSG;
	*ret = (struct procfs_status){
		.state = *text_after(text, "\nState:\t"),
		.has_capabilities = !strstr(text, "\nCapPrm:\t0000000000000000\n"),
		.pid = procfs_number_after(text, "\nTgid:"),
		.parent_pid = procfs_number_after(text, "\nPPid:"),
		.uid = uids[0],
		.effective_uid = uids[1],
		.saved_uid = uids[2],
		.gid = procfs_number_after(text, "\nGid:"),
		.sleeps = procfs_number_after(text, "\nvoluntary_ctxt_switches:"),
	};
	snprintf(ret->name, sizeof(ret->name), "%.*s", (int)strcspn(name, "\n"), name);
	/* A kernel that is built without PID namespaces has only the second line. */
	ret->id_count = numbers_after(text, "\nNSpid:", PROCFS_NAMESPACES_MAX, ret->ids)
				?: numbers_after(text, "\nPid:", 1, ret->ids);
	return ret->id_count ? 0 : -EBADMSG;
}

int procfs_read_status(int proc_fd, uint32_t tid, struct procfs_status *ret)
{
	char path[ENTRY_PATH_MAX], start[STATUS_USUAL_BYTES];
	ssize_t length = procfs_read(proc_fd, tid, "status", start, sizeof(start));
	_cleanup_(freep) char *whole = NULL;

	if (length < 0)
		return (int)length;
	if ((size_t)length < sizeof(start) - 1)
		return parse_status(start, ret);

	int result =
		file_read(proc_fd, entry_path(tid, "status", path), STATUS_BYTES_MAX, &whole, NULL);

	return result ? translate(result) : parse_status(whole, ret);
}

int procfs_read_syscall(int proc_fd, uint32_t tid, struct procfs_syscall *ret)
{
	char text[256], *at;
	ssize_t length = procfs_read(proc_fd, tid, "syscall", text, sizeof(text));

	if (length == -ESRCH && lacks_file(proc_fd, tid, "syscall"))
		return -ENOTSUP;
	if (length < 0)
		return (int)length;
	*ret = (struct procfs_syscall){ .number = strtol(text, &at, 10) };
	if (at == text) /* it says "running" */
		return -EAGAIN;
	if (ret->number < 0)
		ret->number = PROCFS_NO_SYSCALL;
	for (int i = 0; ret->number >= 0 && i < PROCFS_SYSCALL_ARGUMENTS; i++)
		ret->arguments[i] = strtoull(at, &at, 16);
	ret->sp = strtoull(at, &at, 16);
	ret->pc = strtoull(at, &at, 16);
	return 0;
}

DIR *procfs_list(int proc_fd, const char *name)
{
	_cleanup_(closep) int fd = openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (folder)
		take_fd(&fd);
	return folder;
}

bool procfs_next_number(DIR *folder, uint32_t *ret)
{
	uint64_t number;

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		if (!text_to_number(entry->d_name, INT32_MAX, &number)) {
			*ret = number;
			return true;
		}
	}
	return false;
}

static size_t search_children(uint32_t parent, size_t limit, uint32_t *ret)
{
	_cleanup_(closedirp) DIR *processes = procfs_list(AT_FDCWD, "/proc");
	size_t count = 0;

	for (uint32_t pid; count < limit && procfs_next_number(processes, &pid);) {
		_cleanup_(closep) int proc_fd = procfs_open(pid);
		struct procfs_stat stat;

		if (!procfs_read_stat(proc_fd, 0, &stat) && stat.parent_pid == parent)
			ret[count++] = pid;
	}
	return count;
}

size_t procfs_list_children(uint32_t parent, size_t limit, uint32_t *ret)
{
	_cleanup_(closep) int proc_fd = procfs_open(parent);
	size_t size = (limit + 1) * PID_TEXT_MAX, count = 0;
	_cleanup_(freep) char *list = malloc(size);

	if (!list)
		return 0;
	/* The file needs CONFIG_PROC_CHILDREN. */
	if (procfs_read(proc_fd, parent, "children", list, size) < 0)
		return lacks_file(proc_fd, parent, "children") ? search_children(parent, limit, ret)
							       : 0;
	for (char *at = list; count < limit && (ret[count] = strtoul(at, &at, 10));)
		count++;
	return count;
}

uint32_t procfs_other_thread(int proc_fd, uint32_t except)
{
	_cleanup_(closedirp) DIR *threads = procfs_list(proc_fd, "task");
	uint32_t tid;

	/* The kernel lists the main thread first, even if it has ended. */
	for (bool is_main = true; procfs_next_number(threads, &tid); is_main = false)
		if (!is_main && tid != except)
			return tid;
	return 0;
}

bool procfs_has_thread(int proc_fd, uint32_t tid)
{
	char path[ENTRY_PATH_MAX];

	return tid && faccessat(proc_fd, entry_path(tid, ".", path), F_OK, 0) == 0;
}

/* gVisor (2022) has no nsfs, and gives these files a new number for each process. */
uint64_t procfs_namespace(int dir_fd, const char *path)
{
	_cleanup_(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	struct statfs file_system;
	struct stat status;

	if (fd < 0 || fstatfs(fd, &file_system) || file_system.f_type != NSFS_MAGIC ||
	    fstat(fd, &status))
		return 0;
	return status.st_ino;
}

uint64_t procfs_hash_processes(void)
{
	_cleanup_(closedirp) DIR *folder = opendir("/proc");
	uint64_t hash = 0;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		hash = hash_text(hash, entry->d_name);
	return hash;
}
