/* SPDX-License-Identifier: MIT */
/* The agent that a command starts for itself: a child, on a socket that has no file and no port. */
#pragma once

#include "coordinator/hub/transport/listener.h"

struct private_agent {
	pid_t pid;
	int listen_fd;
	char address[64];
	char name[HOST_NAME_BYTES_MAX + 1];
	struct listener *listener;
	uint32_t restarts;
	int64_t restarted_ns;
	int64_t failing_ns; /* since when none could be started, or 0 */
};

#define PRIVATE_AGENT_INIT ((struct private_agent){ .listen_fd = -1 })

/** Fork it. Call this before there is an event loop or a thread. It cannot outlive us. */
int private_agent_fork(struct private_agent *agent, struct error *err);

/** Let it in to @hub. */
int private_agent_join(struct private_agent *agent, struct hub *hub, struct error *err);

/** Continue it if it is stopped, and start another if it has ended. Return: false to give up. */
bool private_agent_keep_alive(struct private_agent *agent);

/** End it, without waiting for its workers, which may be stuck. */
void private_agent_deinit(struct private_agent *agent);
