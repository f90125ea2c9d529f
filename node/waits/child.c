// SPDX-License-Identifier: MIT
#include "node/waits/child.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "node/process/target.h"

#define STATUS_SIZE_MAX (1 << 20) /* it lists every group of the user */

/* The number at place @index on the line that starts with @key, or 0. */
static uint32_t number_on_line(const char *text, const char *key, unsigned int index,
			       unsigned int *ret_count)
{
	const char *found = text ? strstr(text, key) : NULL;
	char *at = found ? (char *)found + strlen(key) : "";
	uint32_t wanted = 0;
	unsigned int count = 0;

	for (; *at == '\t'; count++) {
		long number = strtol(at + 1, &at, 10);

		if (count == index && number > 0)
			wanted = number;
	}
	if (ret_count)
		*ret_count = count;
	return wanted;
}

static char *read_status(uint32_t pid)
{
	char path[32], *status;

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	return file_read(AT_FDCWD, path, STATUS_SIZE_MAX, &status, NULL) ? NULL : status;
}

uint32_t child_parent(uint32_t pid)
{
	_cleanup_(freep) char *status = read_status(pid);

	return number_on_line(status, "\nPPid:", 0, NULL);
}

uint32_t child_find(const struct evidence_context *context, int inner_pid)
{
	const struct target *target = context->target;
	unsigned int depth;
	uint32_t found = 0;

	if (inner_pid > 0 && !target->in_pid_namespace)
		return inner_pid;

	_cleanup_(freep) char *own = read_status(target->pid);
	number_on_line(own, "\nNSpid:", 0, &depth);
	for_each_item(pid, context->job_pids, context->job_pid_count) {
		_cleanup_(freep) char *status = read_status(*pid);

		if (number_on_line(status, "\nPPid:", 0, NULL) != target->pid ||
		    (inner_pid > 0 &&
		     number_on_line(status, "\nNSpid:", depth - 1, NULL) != (uint32_t)inner_pid))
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
	return number_on_line(info, "\nPid:", 0, NULL);
}
