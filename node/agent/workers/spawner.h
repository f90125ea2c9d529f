/* SPDX-License-Identifier: MIT */
/*
 * A small process that starts and kills workers. Once ZeroMQ has threads the agent cannot safely
 * fork, so it forks this first. When the agent ends, however that happens, so do they all.
 */
#pragma once

#include "node/agent/workers/task.h"

struct spawner {
	int fd;
	pid_t pid;
	struct worker_slot *slots; /* WORKERS_MAX of them */
	int slots_fd;		   /* their memory */
};

/** Call this while the process has one thread, and no descriptor that a worker may not have. */
int spawner_init(struct spawner *spawner, struct error *err);

/** End and reap them all, as a container's PID 1 may not. A stuck worker delays this by a second.
 */
void spawner_deinit(struct spawner *spawner);

/** For `hangdx agent --spawner`, which takes the place of one that was killed. */
_Noreturn void spawner_serve_inherited(void);

/**
 * Start a worker in the slot @index, and another spawner if that has been killed. Never waits.
 *
 * Return: a socket to the worker, which reaches its end when the worker has died; or a negative
 * errno.
 */
int spawner_start(struct spawner *spawner, uint32_t index);

/** Kill the worker in the slot @index and its children. One that is stuck dies when it wakes. */
void spawner_kill(struct spawner *spawner, uint32_t index);
