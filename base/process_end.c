// SPDX-License-Identifier: MIT
#include "base/process_end.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define POLL_US 20000

int process_end_open(uint32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", pid);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? fd : errno == ENOENT ? -ESRCH : error_code(-errno);
}

/* A zombie with other threads has lost only its main one. */
static bool has_ended(int fd)
{
	_cleanup_(freep) char *status = NULL;
	int result = file_read(fd, "status", 1 << 20, &status, NULL);

	if (result)
		return result == -ENOENT || result == -ESRCH;
	return *text_after(status, "\nState:\t") == 'Z' &&
	       strtoul(text_after(status, "\nThreads:\t"), NULL, 10) <= 1;
}

bool process_ends_within(int fd, int wait_ms)
{
	int64_t deadline_ns = clock_monotonic_ns() + wait_ms * NS_PER_MS;

	while (fd < 0 || !has_ended(fd)) {
		if (clock_monotonic_ns() >= deadline_ns)
			return false;
		usleep(POLL_US);
	}
	return true;
}
