/* SPDX-License-Identifier: MIT */
/* Giving up the agent's privileges, in a child that handles what a job has chosen. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define RIGHTS_GROUPS_MAX 1024

struct file_rights {
	uint32_t uid;
	uint32_t gid;
	gid_t groups[RIGHTS_GROUPS_MAX];
	uint32_t group_count;
	bool reads_all_files; /* as root does, unless a container has taken that from it */
};

/** The rights to files of the process at @proc_fd. Return: 0, or as procfs_read(). */
int rights_of_process(int proc_fd, struct file_rights *ret);

/**
 * Keep no more than @rights, for good. The caller's memory stays closed to that user, and it is
 * killed when its parent ends.
 *
 * Return: false if that failed, and then the caller must exit.
 */
bool rights_assume(const struct file_rights *rights);
