// SPDX-License-Identifier: MIT
#include "node/waits/child.h"

#include <string.h>

#include "node/process/procfs.h"
#include "node/process/target.h"

static bool read_status(uint32_t pid, struct procfs_status *ret)
{
	_cleanup_(closep) int proc_fd = procfs_open(pid);

	return !procfs_read_status(proc_fd, 0, ret);
}

uint32_t child_parent(uint32_t pid)
{
	struct procfs_status status;

	return read_status(pid, &status) ? status.parent_pid : 0;
}

uint32_t child_find(const struct evidence_context *context, int inner_pid)
{
	const struct target *target = context->target;
	struct procfs_status own, other;
	uint32_t found = 0;

	if (inner_pid > 0 && !target->in_pid_namespace)
		return inner_pid;
	if (!read_status(target->pid, &own))
		return 0;
	for_each_item(pid, context->job_pids, context->job_pid_count) {
		/* A child may be in a deeper namespace, and the target uses the ID in its own. */
		if (!read_status(*pid, &other) || other.parent_pid != target->pid ||
		    (inner_pid > 0 && other.ids[own.id_count - 1] != (uint32_t)inner_pid))
			continue;
		if (found)
			return 0;
		found = *pid;
	}
	return found;
}

uint32_t child_of_descriptor(const struct descriptor *descriptor)
{
	char info[512];

	if (!strstr(descriptor->link, "pidfd") || descriptor->link[0] == '/' ||
	    !descriptor_info(descriptor, info, sizeof(info)))
		return 0;

	uint64_t pid = procfs_number_after(info, "\nPid:");

	return pid <= INT32_MAX ? pid : 0; /* it is -1 once the process has been reaped */
}
