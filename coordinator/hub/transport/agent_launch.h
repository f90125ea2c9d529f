/* SPDX-License-Identifier: MIT */
/* A command that runs `hangdx agent --stdio` on each of some hosts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAUNCH_FALLBACKS_MAX 2
#define LAUNCH_BINARY_BYTES_MAX (64 << 20) /* a larger binary is refused */
#define LAUNCH_READY_LINE "ready for hangdx"

struct agent_launch {
	char **argv;	    /* for execvp() */
	char **environment; /* NULL for ours */
	const char **hosts;
	uint32_t host_count;
	bool is_other_users; /* so it must get neither our terminal nor our open files */

	/*
	 * Optional. While a command ends before any agent has spoken, the next of these is run. One
	 * that writes LAUNCH_READY_LINE to standard error gets the file at @binary_path as input,
	 * and must read it all: containerd never ends a command that leaves much unread. That path
	 * is the same for all launches.
	 */
	char **fallbacks[LAUNCH_FALLBACKS_MAX];
	const char *binary_path;

	/* Optional. Say why no agent started, from the last errors of each command that was run. */
	void (*explain)(const char *const *errors, uint32_t count, char *ret, size_t size);
};
