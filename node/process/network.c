// SPDX-License-Identifier: MIT
#include "node/process/network.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "node/process/procfs.h"

#define HELPER_STACK_BYTES (64 << 10)

struct socket_order {
	int network_fd, user_fd;
	int family, type, protocol;
	int result;
};

uint64_t network_of(const struct target *target)
{
	return procfs_namespace(target->proc_fd, "ns/net");
}

static int open_socket(const struct socket_order *order)
{
	int fd = socket(order->family, order->type | SOCK_CLOEXEC, order->protocol);

	return fd < 0 ? error_code(-errno) : fd;
}

static int enter_and_open(void *data)
{
	struct socket_order *order = data;

	if (!setns(order->network_fd, CLONE_NEWNET) ||
	    (!setns(order->user_fd, CLONE_NEWUSER) && !setns(order->network_fd, CLONE_NEWNET)))
		order->result = open_socket(order);
	return 0;
}

int network_socket(const struct target *target, int family, int type, int protocol)
{
	struct socket_order order = { -1, -1, family, type, protocol, -EPERM };

	if (network_of(target) == procfs_namespace(AT_FDCWD, "/proc/self/ns/net"))
		return open_socket(&order);

	_cleanup_(closep) int network_fd = openat(target->proc_fd, "ns/net", O_RDONLY | O_CLOEXEC);
	_cleanup_(closep) int user_fd = openat(target->proc_fd, "ns/user", O_RDONLY | O_CLOEXEC);
	_cleanup_(freep) char *stack = malloc(HELPER_STACK_BYTES);

	if (!stack)
		return -ENOMEM;
	order.network_fd = network_fd;
	order.user_fd = user_fd;

	/* There is no way back from a user namespace, so a child that shares our files goes in. */
	pid_t pid = clone(enter_and_open, stack + HELPER_STACK_BYTES,
			  CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &order);

	if (pid < 0)
		return error_code(-errno);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return order.result;
}
