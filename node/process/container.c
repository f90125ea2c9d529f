// SPDX-License-Identifier: MIT
#include "node/process/container.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "node/process/procfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUPS_BYTES_MAX 8192
#define SHARED_LEVELS "/*/*/*/*" /* the most that a job's cgroup and ours have in common */

/* The outermost, since a container can name cgroups below its own, and a user those of a login. */
bool container_find(uint32_t pid, char ret[CONTAINER_ID_LENGTH + 1])
{
	_cleanup_(closep) int proc_fd = procfs_open(pid);
	char cgroups[CGROUPS_BYTES_MAX];

	if (procfs_read(proc_fd, 0, "cgroup", cgroups, sizeof(cgroups)) < 0 ||
	    strstr(cgroups, "/user.slice/"))
		return false;
	for (const char *at = cgroups; *at;) {
		size_t length = strspn(at, "0123456789abcdef");

		if (length == CONTAINER_ID_LENGTH) {
			snprintf(ret, CONTAINER_ID_LENGTH + 1, "%.*s", CONTAINER_ID_LENGTH, at);
			return true;
		}
		at += length ?: 1;
	}
	return false;
}

static bool file_says(const char *path, const char *word)
{
	char text[128];

	return file_read_start(AT_FDCWD, path, text, sizeof(text)) > 0 && strstr(text, word);
}

/*
 * In a cgroup namespace of our own, other containers' paths start with "/..", and lack the levels
 * that they share with ours. The rest has the container's ID, so it fits only one cgroup.
 */
static bool cgroup_says(const char *mount, const char *group, const char *file, const char *word)
{
	bool is_outside = text_starts_with(group, "/../");
	char path[PATH_MAX];

	while (text_starts_with(group, "/../"))
		group += strlen("/..");

	int length = (int)strcspn(group, "\n");

	snprintf(path, sizeof(path), "%s%.*s/%s", mount, length, group, file);
	if (!is_outside || strpbrk(path, "*?["))
		return length && file_says(path, word);
	for (int shared = 0; shared < (int)sizeof(SHARED_LEVELS); shared += strlen("/*")) {
		_cleanup_(globfree) glob_t found = { 0 };

		snprintf(path, sizeof(path), "%s%.*s%.*s/%s", mount, shared, SHARED_LEVELS, length,
			 group, file);
		if (!glob(path, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &found))
			return found.gl_pathc == 1 && file_says(*found.gl_pathv, word);
	}
	return false;
}

bool container_is_frozen(int proc_fd)
{
	char groups[CGROUPS_BYTES_MAX] = "\n";

	if (file_read_start(proc_fd, "cgroup", groups + 1, sizeof(groups) - 1) <= 0)
		return false;

	const char *unified = text_after(groups, "\n0::"), *old = text_after(groups, ":freezer:");

	if (!*old)
		return cgroup_says(CGROUP_ROOT, unified, "cgroup.events", "frozen 1");
	return cgroup_says(CGROUP_ROOT "/unified", unified, "cgroup.events", "frozen 1") ||
	       cgroup_says(CGROUP_ROOT "/freezer", old, "freezer.state", "FROZEN");
}
