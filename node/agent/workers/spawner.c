// SPDX-License-Identifier: MIT
#include "node/agent/workers/spawner.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "node/agent/workers/worker.h"

#define SLOTS_SIZE (WORKERS_MAX * sizeof(struct worker_slot))
#define INHERITED_ORDERS_FD 3
/* For killed workers, which a dead mount can hold for ever. Then the agent ends without them. */
#define REAP_WAIT_MS 1000
#define REAP_POLL_US 1000

/* A slot's index: with a descriptor it means "start", and without one "kill". */
struct spawn_order {
	uint32_t index;
	struct iovec vector;
	struct msghdr message;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void order_init(struct spawn_order *order, uint32_t index, bool with_descriptor)
{
	*order = (struct spawn_order){ .index = index, .vector = { &order->index, sizeof(index) } };
	order->message = (struct msghdr){
		.msg_iov = &order->vector,
		.msg_iovlen = 1,
		.msg_control = with_descriptor ? order->control : NULL,
		.msg_controllen = with_descriptor ? sizeof(order->control) : 0,
	};
}

static int send_order(int socket_fd, uint32_t index, int fd)
{
	struct spawn_order order;

	order_init(&order, index, fd >= 0);

	struct cmsghdr *header = CMSG_FIRSTHDR(&order.message);
	if (header) {
		*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	}
	return sendmsg(socket_fd, &order.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static pid_t fork_worker(int orders_fd, int fd, struct worker_slot *slot)
{
	pid_t pid = fork();

	if (pid > 0)
		setpgid(pid, pid); /* here too, so that a kill cannot come first */
	if (pid)
		return pid > 0 ? pid : 0;
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "hangdx-worker");
	signal(SIGCHLD, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	close(orders_fd);
	slot->pid = getpid();
	worker_serve(fd, slot);
	_exit(EXIT_CODE_OK);
}

/* A PID is forgotten as it is reaped, so one that is killed is never another process's. */
static void reap(pid_t *workers)
{
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
		for (size_t i = 0; i < WORKERS_MAX; i++)
			workers[i] = workers[i] == pid ? 0 : workers[i];
	}
}

/* Reap the child @pid, or all children for -1, or give up. */
static void reap_within(pid_t pid, int64_t wait_ms)
{
	int64_t deadline_ns = clock_monotonic_ns() + wait_ms * NS_PER_MS;

	for (pid_t ended; (ended = waitpid(pid, NULL, WNOHANG)) >= 0;) {
		if (ended)
			continue;
		if (clock_monotonic_ns() > deadline_ns)
			return;
		usleep(REAP_POLL_US);
	}
}

static void interrupt(int number _unused_)
{
}

static void serve(int orders_fd, struct worker_slot *slots)
{
	pid_t workers[WORKERS_MAX] = { 0 };
	struct spawn_order order;

	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	for (;; reap(workers)) {
		order_init(&order, 0, true);

		ssize_t got = recvmsg(orders_fd, &order.message, MSG_CMSG_CLOEXEC);
		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0 || order.index >= WORKERS_MAX)
			break;

		struct cmsghdr *header = CMSG_FIRSTHDR(&order.message);
		int fd;

		if (workers[order.index])
			kill(-workers[order.index], SIGKILL);
		if (!header)
			continue;
		memcpy(&fd, CMSG_DATA(header), sizeof(fd));
		workers[order.index] = fork_worker(orders_fd, fd, &slots[order.index]);
		close(fd);
	}
	for (size_t i = 0; i < WORKERS_MAX; i++) {
		if (workers[i])
			kill(-workers[i], SIGKILL);
	}
	reap_within(-1, REAP_WAIT_MS);
}

/* A worker that is stuck for ever must not keep a reader of our output waiting for its end. */
static void let_go_of_streams(void)
{
	_cleanup_(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct stat status;

	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	if (fstat(STDERR_FILENO, &status) == 0 && S_ISFIFO(status.st_mode))
		dup2(null, STDERR_FILENO);
}

static struct worker_slot *map_slots(int fd)
{
	void *slots = mmap(NULL, SLOTS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return slots == MAP_FAILED ? NULL : slots;
}

static _Noreturn void become_spawner(int orders_fd, struct worker_slot *slots)
{
	let_go_of_streams();
	prctl(PR_SET_NAME, "hangdx-spawner");
	prctl(PR_SET_CHILD_SUBREAPER, 1); /* for the children of a killed worker */
	/* These come to the whole group. It stays to kill the workers when the agent has gone. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	if (slots)
		serve(orders_fd, slots);
	_exit(EXIT_CODE_OK);
}

_Noreturn void spawner_serve_inherited(void)
{
	fcntl(INHERITED_ORDERS_FD, F_SETFD, FD_CLOEXEC);
	become_spawner(INHERITED_ORDERS_FD, map_slots(STDIN_FILENO));
}

int spawner_init(struct spawner *spawner, struct error *err)
{
	int fds[2];

	*spawner = (struct spawner){ .fd = -1, .slots_fd = memfd_create("slots", MFD_CLOEXEC) };
	if (ftruncate(spawner->slots_fd, SLOTS_SIZE) ||
	    !(spawner->slots = map_slots(spawner->slots_fd)) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return error_set(err, -errno, "cannot start the agent's workers");

	_cleanup_(closep) int theirs = fds[1];

	spawner->fd = fds[0];
	spawner->pid = fork();
	if (spawner->pid)
		return spawner->pid > 0
			       ? 0
			       : error_set(err, -errno, "cannot start the agent's workers");
	close(spawner->fd);
	close(spawner->slots_fd);
	become_spawner(theirs, spawner->slots);
}

/* A new program, since by now the agent has threads, and its key. */
static int replace(struct spawner *spawner)
{
	struct child child;
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return -errno;

	_cleanup_(closep) int ours = fds[0];
	_cleanup_(closep) int theirs = fds[1];
	const struct child_options options = {
		.argv = (char *[]){ "/proc/self/exe", "agent", "--spawner", NULL },
		.fds = { spawner->slots_fd, -1, -1, [INHERITED_ORDERS_FD] = theirs },
		.has_fourth_fd = true,
		.closes_other_fds = true,
	};
	int result = child_start(&options, &child);

	if (result)
		return result;
	waitpid(spawner->pid, NULL, WNOHANG);
	close(spawner->fd);
	spawner->fd = take_fd(&ours);
	spawner->pid = child.pid;
	return 0;
}

void spawner_deinit(struct spawner *spawner)
{
	closep(&spawner->fd);
	if (spawner->pid > 0 && !kill(spawner->pid, SIGCONT))
		reap_within(spawner->pid, 2 * (int64_t)REAP_WAIT_MS);
	if (!spawner->slots)
		return;
	munmap(spawner->slots, SLOTS_SIZE);
	close(spawner->slots_fd);
}

int spawner_start(struct spawner *spawner, uint32_t index)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return -errno;

	_cleanup_(closep) int ours = fds[0];
	_cleanup_(closep) int theirs = fds[1];

	spawner->slots[index].pid = 0;
	spawner->slots[index].reading = 0;
	spawner->slots[index].beats = 0;

	int result = send_order(spawner->fd, index, theirs);

	if (result == -EPIPE || result == -ECONNRESET)
		result = replace(spawner) ?: send_order(spawner->fd, index, theirs);
	return result ?: take_fd(&ours);
}

void spawner_kill(struct spawner *spawner, uint32_t index)
{
	kill(spawner->pid, SIGCONT); /* in case someone has stopped it */
	send_order(spawner->fd, index, -1);
}
