// SPDX-License-Identifier: MIT
#include "node/process/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "node/process/procfs.h"

/* Capabilities inside a user namespace are no secret from the user who made it. */
static bool is_in_namespace_of(int proc_fd, uint32_t uid)
{
	_cleanup_(closep) int fd = openat(proc_fd, "ns/user", O_RDONLY | O_CLOEXEC);
	uid_t owner;

	return fd >= 0 && ioctl(fd, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
}

static bool thread_belongs_to(int proc_fd, uint32_t uid)
{
	struct procfs_status status;
	struct stat memory;

	/* `mem` is root's while a process runs a set-user-ID program or may not be dumped. */
	if (fstatat(proc_fd, "mem", &memory, 0) < 0)
		return errno == ENOENT || errno == ESRCH;
	if (memory.st_uid != uid || uid == 0)
		return memory.st_uid == uid;

	int result = procfs_read_status(proc_fd, 0, &status);

	if (result)
		return result == -ESRCH;
	return status.uid == uid && status.effective_uid == uid && status.saved_uid == uid &&
	       (!status.has_capabilities || is_in_namespace_of(proc_fd, uid));
}

bool process_belongs_to(int proc_fd, uint32_t uid)
{
	struct procfs_stat stat;

	if (thread_belongs_to(proc_fd, uid))
		return true;
	/* The files of a main thread that has ended are root's too, so another has to tell. */
	if (procfs_read_stat(proc_fd, 0, &stat) || stat.state != 'Z')
		return false;

	uint32_t tid = procfs_other_thread(proc_fd, 0);
	_cleanup_(closep) int thread_fd = tid ? procfs_open(tid) : -ESRCH;

	/* A thread that has gone says nothing of the rest, and its ID may be another's by now. */
	return thread_fd >= 0 && thread_belongs_to(thread_fd, uid) &&
	       procfs_has_thread(proc_fd, tid);
}
