/* SPDX-License-Identifier: MIT */
/* Uprobes on one process. They go when their holder does, however it ends. */
#pragma once

#include "node/process/target.h"

struct bpf_link;
struct bpf_program;

/**
 * Run @program whenever a thread of @target reaches the instruction at @address. Other processes
 * that map the same file are left as they are. Its cookie is @target's PID.
 *
 * May block for ever, as may bpf_link__destroy(), which also waits for a kernel grace period.
 * Return: 0, -EFAULT if @address is not in a file's code, or another negative errno.
 */
int probe_attach(const struct bpf_program *program, struct target *target, uint64_t address,
		 struct bpf_link **ret);
