/* SPDX-License-Identifier: MIT */
/* Kernel frames from /proc, which can be read whatever state a process's memory is in. */
#pragma once

#include "node/evidence/evidence.h"
#include "node/stacks/trace.h"

/** Gives each thread a stack of kernel frames alone, in case stacks_source never returns. */
extern const struct evidence_source kernel_stacks_source;

/** The frame for a name as the kernel prints it: "nfs_file_read+0x6b/0xc0 [nfs]". */
struct frame kernel_frame_from(const char *text, struct arena *arena);

/** Read @tid's kernel frames. Return: how many, or a negative errno, as for all but root. */
int kernel_stack_read(const struct target *target, uint32_t tid, struct arena *arena,
		      struct frame ret[TRACE_KERNEL_FRAMES]);
