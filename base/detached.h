/* SPDX-License-Identifier: MIT */
/*
 * Work on a file, done in a child process that can be left behind.
 *
 * A dead mount can hold a thread beyond the reach of SIGKILL, and its process then never ends. A
 * command has to, so it lets a child touch the paths that a user has given.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct detached {
	pid_t pid;
	int fd;
};

/** Call @work in a child, which sends the @size bytes at @state back. Return: 0 or an errno. */
int detached_start(void (*work)(void *state), void *state, size_t size, struct detached *ret);

/** Return: 0 with @state as the child left it, -ECHILD if that died, or -ETIMEDOUT to wait again.
 */
int detached_wait(struct detached *detached, int64_t deadline_ns, void *state, size_t size);

/** Stop waiting. The child goes on for up to DETACHED_LIFE_S, in case the disk is only slow. */
void detached_abandon(struct detached *detached);

/**
 * Check that reading the file @path, which may be NULL, does not block until @deadline_ns.
 *
 * Return: -ETIMEDOUT if it does, and otherwise 0, even if there is no such file.
 */
int detached_check_file(const char *path, int64_t deadline_ns, struct error *err);
