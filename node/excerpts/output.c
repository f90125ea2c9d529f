// SPDX-License-Identifier: MIT
#include "node/excerpts/output.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/text.h"
#include "node/process/container.h"
#include "node/process/procfs.h"
#include "node/waits/child.h"

#define TERMINALS "/dev/pts/"

/* A launcher may give a rank a terminal instead of a pipe, as Open MPI does. */
static bool is_other_end(const struct descriptor *descriptor, const char *link)
{
	char info[256];

	if (!text_starts_with(link, TERMINALS))
		return text_equal(descriptor->link, link) &&
		       descriptor_access(descriptor) & S_IRUSR;
	return text_ends_with(descriptor->link, "/ptmx") &&
	       descriptor_info(descriptor, info, sizeof(info)) &&
	       procfs_number_after(info, "\ntty-index:") == procfs_number_after(link, TERMINALS);
}

static bool visit_unless_reader(void *data, const struct descriptor *descriptor)
{
	return !is_other_end(descriptor, data);
}

static bool reads(uint32_t pid, const char *link)
{
	return !descriptors_visit_process(pid, visit_unless_reader, (void *)link);
}

/* In `python train.py | tee log`, the reader is beside the writer, and the pipe is its input. */
static uint32_t find_reading_child(uint32_t parent, const char *link)
{
	uint32_t children[OUTPUT_CHILDREN_MAX];
	size_t count = procfs_list_children(parent, ARRAY_SIZE(children), children);

	for (size_t i = 0; i < count; i++) {
		uint32_t pid = children[i];
		_cleanup_(closep) int proc_fd = procfs_open(pid);
		struct descriptor input = { .pid = pid,
					    .proc_fd = proc_fd,
					    .number = STDIN_FILENO };

		if (descriptor_read_link(&input) && is_other_end(&input, link))
			return pid;
	}
	return 0;
}

static bool has_as_input(uint32_t pid, const char *link)
{
	_cleanup_(closep) int proc_fd = procfs_open(pid);
	struct descriptor input = { .pid = pid, .proc_fd = proc_fd, .number = STDIN_FILENO };

	return descriptor_read_link(&input) && text_equal(input.link, link);
}

/* A terminal that is also the input is a person's, and its reader does not pass the output on. */
static uint32_t find_reader(uint32_t writer, const char *link, bool *ret_is_interactive)
{
	bool is_terminal = text_starts_with(link, TERMINALS);
	uint32_t pid = is_terminal || text_starts_with(link, "pipe:") ? writer : 0, child;

	*ret_is_interactive = false;
	for (int i = 0; pid && i < OUTPUT_ANCESTORS_MAX; i++, pid = child_parent(pid)) {
		if (pid != writer && reads(pid, link))
			return pid;
		if ((child = find_reading_child(pid, link)))
			return child;
		*ret_is_interactive |= is_terminal && has_as_input(pid, link);
	}
	return 0;
}

static bool take_file(const struct descriptor *descriptor, struct output *ret)
{
	char entry[sizeof("fd/2147483647")];
	struct stat holder;
	uint64_t inode;
	mode_t mode;

	if (*descriptor->link != '/' || !(descriptor_access(descriptor) & S_IWUSR) ||
	    !descriptor_stat(descriptor, &mode, &inode) || !S_ISREG(mode) ||
	    fstat(descriptor->proc_fd, &holder))
		return false;
	ret->holder_uid = holder.st_uid;
	snprintf(entry, sizeof(entry), "fd/%d", descriptor->number);
	memcpy(ret->path, descriptor->link, sizeof(ret->path));
	ret->path_fd = openat(descriptor->proc_fd, entry, O_PATH | O_CLOEXEC);
	return ret->path_fd >= 0;
}

static bool visit_unless_file(void *data, const struct descriptor *descriptor)
{
	return descriptor->number <= STDERR_FILENO || !take_file(descriptor, data);
}

static bool is_tee(int proc_fd)
{
	struct procfs_status status;

	return !procfs_read_status(proc_fd, 0, &status) && text_equal(status.name, "tee");
}

/* The kubelet's links are absolute, so they lead to the right file only from the host's root. */
static bool take_from_host(const char *pattern, enum output_format format, struct output *ret)
{
	_cleanup_(globfree) glob_t found = { 0 };
	char target[PATH_MAX] = HOST_ROOT, *rest = target + strlen(HOST_ROOT);

	if (glob(pattern, GLOB_NOSORT, NULL, &found) || found.gl_pathc != 1)
		return false;

	bool is_link = readlink(*found.gl_pathv, rest, sizeof(target) - sizeof(HOST_ROOT)) > 0 &&
		       *rest == '/';
	const char *path = is_link ? target : *found.gl_pathv;

	snprintf(ret->path, sizeof(ret->path), "%s", path + strlen(HOST_ROOT));
	ret->path_fd = open(path, O_PATH | O_CLOEXEC);
	if (ret->path_fd >= 0) {
		ret->format = format;
		ret->is_forwarded = false;
	}
	return ret->path_fd >= 0;
}

/* A runtime is outside the containers that it logs for. */
static bool take_container_log(uint32_t writer, uint32_t reader, struct output *ret)
{
	char id[CONTAINER_ID_LENGTH + 1], pattern[256];

	if (container_find(reader, id) || !container_find(writer, id))
		return false;
	snprintf(pattern, sizeof(pattern), CONTAINER_LOGS "/*-%s.log", id);
	if (take_from_host(pattern, OUTPUT_CRI, ret))
		return true;
	snprintf(pattern, sizeof(pattern), HOST_ROOT "/var/lib/docker/containers/%s/*-json.log",
		 id);
	return take_from_host(pattern, OUTPUT_DOCKER, ret);
}

bool output_find(uint32_t pid, int number, struct output *ret)
{
	*ret = (struct output){ .path_fd = -1 };
	for (int hop = 0; hop <= OUTPUT_HOPS_MAX; hop++) {
		_cleanup_(closep) int proc_fd = procfs_open(pid);
		struct descriptor descriptor = { .pid = pid, .proc_fd = proc_fd, .number = number };
		bool is_interactive;

		ret->is_forwarded = hop;
		if (hop && is_tee(proc_fd) &&
		    !descriptors_visit_process(pid, visit_unless_file, ret))
			return true;
		if (!descriptor_read_link(&descriptor))
			return false;
		if (take_file(&descriptor, ret))
			return true;

		uint32_t reader = find_reader(pid, descriptor.link, &is_interactive);

		if (reader && take_container_log(pid, reader, ret))
			return true;
		if (!reader || is_interactive)
			return false;
		/* A launcher keeps the two streams apart, and a filter has only one. */
		number = has_as_input(reader, descriptor.link) ? STDOUT_FILENO : number;
		pid = reader;
	}
	return false;
}
