// SPDX-License-Identifier: MIT
#include "node/watch/probe.h"

#include <bpf/libbpf.h>

int probe_attach(const struct bpf_program *program, struct target *target, uint64_t address,
		 struct bpf_link **ret)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = target->pid);
	const struct mappings *mappings;
	char path[32];
	int result = target_mappings(target, &mappings);

	if (result)
		return result;

	const struct mapping *mapping = mappings_find(mappings, address);

	if (!mapping || !mapping->executable || !mapping->inode)
		return -EFAULT;

	/* By its descriptor, since the file may be in a container, or have been replaced. */
	_cleanup_(closep) int fd = target_open_mapping(target, mapping);

	if (fd < 0)
		return fd;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	*ret = bpf_program__attach_uprobe_opts(program, (pid_t)target->pid, path,
					       address - mapping->start + mapping->offset,
					       &options);
	return *ret ? 0 : error_code(-errno);
}
