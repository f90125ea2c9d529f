// SPDX-License-Identifier: MIT
#include "base/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define RELAY_WAIT_MS 2000
#define POLL_US 1000
#define STREAM_COUNT 2

/* In memory that both processes share. */
struct relayed_stream {
	int ends[2]; /* we keep the reading one too, so that no hook dies of SIGPIPE */
	int fd;
	atomic_bool is_writing;
};

/* A process has only one standard output. */
static struct relayed_stream *streams;
static int stream_count;
static pid_t relay_pid, owner_pid;

static void *pass_on(void *context)
{
	struct relayed_stream *stream = context;
	char bytes[1 << 16];
	ssize_t got;

	do {
		poll(&(struct pollfd){ stream->ends[0], POLLIN, 0 }, 1, -1);
		stream->is_writing = true;
		got = read(stream->ends[0], bytes, sizeof(bytes));
		if (got > 0)
			file_write_all(stream->fd, bytes, got);
		stream->is_writing = false;
	} while (got > 0);
	return NULL;
}

/* It ends when the last writer has, whatever signals its group gets. */
static _Noreturn void be_relay(void)
{
	pthread_t other;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "hangdx-log");
	close(STDIN_FILENO);
	for_each_item(stream, streams, stream_count)
		close(stream->ends[1]);

	bool has_other = stream_count > 1 && !pthread_create(&other, NULL, pass_on, &streams[1]);

	pass_on(&streams[0]);
	if (has_other)
		pthread_join(other, NULL);
	_exit(EXIT_CODE_OK);
}

static int waiting_bytes(int fd)
{
	int count = 0;

	ioctl(fd, FIONREAD, &count);
	return count;
}

/* Someone may have stopped it. It is never reaped, so its ID cannot be another process's. */
static void relay_continue(void)
{
	if (getpid() == owner_pid)
		kill(relay_pid, SIGCONT);
}

static void drain(void)
{
	int64_t deadline_ns = clock_monotonic_ns() + RELAY_WAIT_MS * NS_PER_MS;

	if (getpid() != owner_pid)
		return;
	relay_continue();
	for_each_item(stream, streams, stream_count) {
		while (waiting_bytes(stream->ends[0]) || stream->is_writing) {
			if (clock_monotonic_ns() > deadline_ns) {
				kill(relay_pid, SIGKILL);
				return;
			}
			usleep(POLL_US);
		}
	}
}

/* One pipe for both then keeps their order. */
static bool are_one_file(void)
{
	struct statx output, errors;
	const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;

	return !statx(STDOUT_FILENO, "", flags, STATX_INO, &output) &&
	       !statx(STDERR_FILENO, "", flags, STATX_INO, &errors) &&
	       output.stx_ino == errors.stx_ino && output.stx_dev_major == errors.stx_dev_major &&
	       output.stx_dev_minor == errors.stx_dev_minor;
}

int relay_start(struct error *err)
{
	int count = are_one_file() ? 1 : STREAM_COUNT;

	streams = mmap(NULL, STREAM_COUNT * sizeof(*streams), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < count; i++) {
		if (streams == MAP_FAILED || pipe2(streams[i].ends, O_CLOEXEC))
			return error_set(err, -errno, "cannot start the log");
		streams[i].fd = i ? STDOUT_FILENO : STDERR_FILENO;
		fcntl(streams[i].ends[1], F_SETPIPE_SZ, RELAY_BYTES);
	}
	stream_count = count;
	owner_pid = getpid();
	relay_pid = fork();
	if (!relay_pid)
		be_relay();
	if (relay_pid < 0) {
		relay_pid = 0;
		return error_set(err, -errno, "cannot start the log");
	}
	dup2(streams[0].ends[1], STDERR_FILENO);
	dup2(streams[count - 1].ends[1], STDOUT_FILENO);
	for_each_item(stream, streams, count)
		close(stream->ends[1]);
	atexit(drain);
	return 0;
}

bool relay_has_room(int fd)
{
	return !relay_pid || waiting_bytes(fd) < fcntl(fd, F_GETPIPE_SZ) / 2;
}

bool relay_write(int fd, const void *bytes, size_t size, int wait_ms)
{
	int64_t deadline_ns = clock_monotonic_ns() + wait_ms * NS_PER_MS;

	if (!relay_pid)
		return !file_write_all(fd, bytes, size);
	relay_continue();
	for (size_t done = 0; done < size; done += PIPE_BUF) {
		int left_ms = (int)(MAX(deadline_ns - clock_monotonic_ns(), 0) / NS_PER_MS);

		if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, left_ms)) <= 0 ||
		    file_write_all(fd, (const char *)bytes + done, MIN(size - done, PIPE_BUF)))
			return false;
	}
	return true;
}
