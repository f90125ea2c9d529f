// SPDX-License-Identifier: MIT
#include "base/detached.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"

#define DETACHED_LIFE_S 600
#define REPLY_FD 3

int detached_start(void (*work)(void *state), void *state, size_t size, struct detached *ret)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return error_code(-errno);

	_cleanup_(closep) int ours = fds[0];
	_cleanup_(closep) int theirs = fds[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_code(-errno);
	if (pid) {
		*ret = (struct detached){ pid, take_fd(&ours) };
		return 0;
	}
	/* Whoever reads our output must not wait for this child's end. */
	dup2(theirs, REPLY_FD);
	closefrom(REPLY_FD + 1);
	for (int fd = 0, null = open("/dev/null", O_RDWR); fd < REPLY_FD; fd++)
		dup2(null, fd);
	alarm(DETACHED_LIFE_S);
	work(state);
	send(REPLY_FD, state, size, MSG_NOSIGNAL);
	_exit(EXIT_CODE_OK);
}

int detached_wait(struct detached *detached, int64_t deadline_ns, void *state, size_t size)
{
	int wait_ms = (int)(MAX(deadline_ns - clock_monotonic_ns(), 0) / NS_PER_MS);

	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ detached->fd, POLLIN, 0 }, 1, wait_ms)) <= 0)
		return -ETIMEDOUT;

	bool is_whole = recv(detached->fd, state, size, 0) == (ssize_t)size;

	waitpid(detached->pid, NULL, 0);
	detached_abandon(detached);
	return is_whole ? 0 : -ECHILD;
}

void detached_abandon(struct detached *detached)
{
	closep(&detached->fd);
	detached->fd = -1;
}

/* Only a regular file: what a pipe gives to the child would be lost. */
static void read_start(void *state)
{
	const char *path = *(const char **)state;
	struct stat status;
	char start[4096];

	if (!stat(path, &status) && S_ISREG(status.st_mode))
		file_read_start(AT_FDCWD, path, start, sizeof(start));
}

int detached_check_file(const char *path, int64_t deadline_ns, struct error *err)
{
	struct detached detached;

	if (!path || detached_start(read_start, &path, sizeof(path), &detached) ||
	    detached_wait(&detached, deadline_ns, &path, sizeof(path)) != -ETIMEDOUT)
		return 0;
	detached_abandon(&detached);
	error_say(err, -ETIMEDOUT, "reading %s does not return", path);
	error_remedy(err, "its disk may be dead: use a copy on another one");
	return -ETIMEDOUT;
}
