// SPDX-License-Identifier: MIT
#include "node/process/rights.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "node/process/procfs.h"

#define STATUS_BYTES (4096 + 11 * RIGHTS_GROUPS_MAX)
#define READ_ALL_FILES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

/* The real, effective and saved IDs come before the one that files go by. */
static bool read_file_id(const char *status, const char *key, uint32_t *ret)
{
	char *at = (char *)text_after(status, key);

	for (int i = 0; i < 4; i++) {
		if (*at != '\t')
			return false;
		*ret = strtoul(at, &at, 10);
	}
	return true;
}

int rights_of_process(int proc_fd, struct file_rights *ret)
{
	char status[STATUS_BYTES];
	ssize_t size = procfs_read(proc_fd, 0, "status", status, sizeof(status));

	if (size < 0)
		return (int)size;
	*ret = (struct file_rights){ 0 };
	if (!read_file_id(status, "\nUid:", &ret->uid) ||
	    !read_file_id(status, "\nGid:", &ret->gid))
		return -EBADMSG;
	for (char *at = (char *)text_after(status, "\nGroups:\t");
	     *at >= '0' && *at <= '9' && ret->group_count < RIGHTS_GROUPS_MAX; at += *at == ' ')
		ret->groups[ret->group_count++] = strtoul(at, &at, 10);
	/* Any other user has capabilities only in a namespace of its own. */
	ret->reads_all_files =
		!ret->uid && strtoull(text_after(status, "\nCapEff:\t"), NULL, 16) & READ_ALL_FILES;
	return 0;
}

/* A container may not allow groups to be set, or not know the user. */
static bool is_done(int result)
{
	return !result || errno == EPERM || errno == EINVAL;
}

/* With capabilities but without root there is no user to become, only those to give up. */
bool rights_assume(const struct file_rights *rights)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
	struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Not dumpable, before and after: the user must not read what this inherited. */
	if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return false;
	if (geteuid() == 0 && !(is_done(setgroups(rights->group_count, rights->groups)) &&
				is_done(setresgid(rights->gid, rights->gid, rights->gid)) &&
				is_done(setresuid(rights->uid, rights->uid, rights->uid))))
		return false;
	if (rights->reads_all_files && syscall(SYS_capget, &header, held) == 0)
		kept->effective = kept->permitted = held->permitted & READ_ALL_FILES;
	return syscall(SYS_capset, &header, kept) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
	       prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}
