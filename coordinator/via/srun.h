/* SPDX-License-Identifier: MIT */
/* From an srun on this host to its step. Its ranks are not below it, since Slurm starts them. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

bool srun_has_pid(uint32_t pid);

/**
 * Ask Slurm which step the srun with @pid runs, as in "81234.0".
 *
 * Return: 0, -EINPROGRESS if it has none yet, or another negative errno.
 */
int srun_find_step(uint32_t pid, int64_t timeout_ns, struct arena *arena, struct error *err,
		   const char **ret);
