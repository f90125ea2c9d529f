/* SPDX-License-Identifier: MIT */
/* What the BPF unwinder is asked about one thread, and what it finds. The host maps it. */
#pragma once

#include "bpf/walk.h"

#define RECORD_KERNEL_FRAMES 64
#define RECORD_NATIVE_FRAMES 4096
#define RECORD_PYTHON_FRAMES 4096 /* shims included */
#define RECORD_PAGE_SIZE 4096
#define RECORD_STACK_PAGES 128
#define RECORD_RULES_MAX 16384
#define RECORD_NAME_SIZE 128

enum record_status {
	RECORD_ASKED = 0,
	RECORD_WRITING = 1,
	RECORD_DONE = 2,
	RECORD_RUNNING = 3, /* the thread was on a CPU at some moment of the walk */
};

struct unwind_record {
	/* The question. */
	__u64 space;		     /* see struct rule_key */
	struct python_cursor python; /* its shape and thread state */

	/* The answer. */
	__u32 status; /* enum record_status */
	__u32 runs;
	__u64 switches;	      /* voluntary or not */
	__u64 first_argument; /* of the system call, if the thread is in one */
	__u32 kernel_count;
	__u32 native_count;
	__u32 python_count;
	__u32 stack_pages; /* only if the native walk fell short, so that the host can go on */
	__u64 stack_start;
	struct native_cursor registers; /* where the native walk began */
	struct native_cursor native;
	__u64 kernel_frames[RECORD_KERNEL_FRAMES];
	struct native_frame native_frames[RECORD_NATIVE_FRAMES];
	struct python_frame python_frames[RECORD_PYTHON_FRAMES];
	__u8 stack[RECORD_STACK_PAGES][RECORD_PAGE_SIZE];

	/* Working space. */
	struct memory_cache cache;
	__u64 safe_start; /* the last mapping found safe to read */
	__u64 safe_end;
	__u64 stack_end;
	__u64 saved_registers[REG_COUNT + 4];
};

/* The argument of the program that names kernel addresses. */
struct kernel_name {
	__u64 address;
	char text[RECORD_NAME_SIZE];
};
