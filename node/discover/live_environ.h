/* SPDX-License-Identifier: MIT */
/*
 * A process's environment as it is now. /proc/PID/environ has only the block passed at exec, which
 * lacks what was set later and which setproctitle overwrites.
 */
#pragma once

#include "node/discover/variables.h"

/**
 * Follow libc's `environ` in the memory of @tid, whose /proc folder is @dir_fd. May block for ever.
 *
 * No file of the process is opened: the symbol is looked up in the loader's tables in memory.
 * Return: 0 or a negative errno; -ENOENT for a static program.
 */
int live_environ_read(int dir_fd, uint32_t tid, struct arena *arena, struct variables *ret);
