// SPDX-License-Identifier: MIT
#include "node/process/owner.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"

#define STATUS_BYTES_MAX (1 << 20) /* it lists every group of the user */

/* Capabilities inside a user namespace are no secret from the user who made it. */
static bool is_in_namespace_of(int proc_fd, uint32_t uid)
{
	_cleanup_(closep) int fd = openat(proc_fd, "ns/user", O_RDONLY | O_CLOEXEC);
	uid_t owner;

	return fd >= 0 && ioctl(fd, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
}

bool process_belongs_to(int proc_fd, uint32_t uid)
{
	_cleanup_(freep) char *text = NULL;
	char same_ids[64];
	struct stat status;

	/* `mem` is root's while a process runs a set-user-ID program or may not be dumped. */
	if (fstatat(proc_fd, "mem", &status, 0) < 0)
		return errno == ENOENT || errno == ESRCH;
	if (status.st_uid != uid || uid == 0)
		return status.st_uid == uid;

	int result = file_read(proc_fd, "status", STATUS_BYTES_MAX, &text, NULL);

	if (result)
		return result == -ENOENT || result == -ESRCH;
	snprintf(same_ids, sizeof(same_ids), "\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
	return strstr(text, same_ids) &&
	       (strstr(text, "\nCapPrm:\t0000000000000000\n") || is_in_namespace_of(proc_fd, uid));
}
