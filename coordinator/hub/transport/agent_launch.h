/* SPDX-License-Identifier: MIT */
/* A command that runs `hangdx agent --stdio` on each of some hosts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct agent_launch {
	char **argv;	    /* for execvp() */
	char **environment; /* NULL for ours */
	const char **hosts;
	uint32_t host_count;
	bool is_other_users; /* so it must get neither our terminal nor our open files */
};
