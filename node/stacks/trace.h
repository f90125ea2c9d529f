/* SPDX-License-Identifier: MIT */
/* One thread's stack as a backend reads it: addresses, before they have names. */
#pragma once

#include "bpf/walk.h"
#include "node/stacks/code_regions.h"
#include "node/stacks/page_copies.h"
#include "protocol/sample.h"

#define TRACE_KERNEL_FRAMES 64
#define TRACE_NATIVE_FRAMES 8192
#define TRACE_PYTHON_FRAMES 16384 /* shims included; a deeper stack is marked incomplete */

/** What a backend is asked about one thread. */
struct trace_order {
	struct code_regions *regions;
	const struct thread *thread;
	struct python_cursor python;   /* not started */
	struct page_copies *pages;     /* NULL if BPF is not to be used */
	struct arena *arena;	       /* for the names of kernel frames */
	int64_t deadline_ns;	       /* monotonic: wait no longer for a running thread */
	int64_t preempted_deadline_ns; /* the same, for one that has yet to get a CPU */
};

struct trace {
	uint8_t unwinder;	    /* enum unwinder */
	enum walk_stop native_stop; /* WALK_GOING if the thread would not hold still */
	enum walk_stop python_stop;
	bool is_torn; /* the thread may have run on between its native and its Python frames */
	uint64_t first_argument; /* of the system call, if the thread is in one */
	uint64_t native_end;	 /* the stack pointer above the last native frame */
	uint32_t kernel_count;
	uint32_t native_count;
	uint32_t python_count;
	struct frame kernel[TRACE_KERNEL_FRAMES];
	struct native_frame native[TRACE_NATIVE_FRAMES];
	struct python_frame python[TRACE_PYTHON_FRAMES];
};

static inline void trace_clear(struct trace *trace, enum unwinder unwinder)
{
	memset(trace, 0, offsetof(struct trace, kernel));
	trace->unwinder = unwinder;
}

static inline void trace_note_first_argument(struct trace *trace,
					     const struct native_cursor *registers)
{
	trace->first_argument = registers->values[(const uint8_t[]){ REGS_SYSCALL_ARGUMENTS }[0]];
}
