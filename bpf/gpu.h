/* SPDX-License-Identifier: MIT */
/* What the probes on NCCL, the CUDA driver and parcagpu share with the process that reads them. */
#pragma once

#include "bpf/walk.h"

#define PROBED_PROCESSES_MAX 256
#define PROBED_THREADS_MAX 16384
#define PROBED_STACKS_MAX 65536
#define PROBED_RECORDS 16 /* stacks that can be walked, or wait for names, at once */
#define CALL_WORDS 11
#define USDT_SITES_MAX 8
#define USDT_ARGUMENTS_MAX 8
#define BATCH_KERNELS_MAX 128
#define NCCL_COUNTERS 5

/* The cookie of a probe. */
union probe_site {
	__u64 cookie;
	struct {
		__u16 process; /* an index into the map of processes */
		__u8 index;    /* of the function, or of the USDT site */
		__u8 word_count;
		__u8 communicator; /* which argument that is, from 1; or 0 */
		__u8 has_config;   /* the first argument points to a CUlaunchConfig */
		__u8 is_timed;	   /* its return is probed too */
		__u8 reserved;
	};
};

enum usdt_place {
	USDT_UNKNOWN = 0,
	USDT_CONSTANT = 1,
	USDT_REGISTER = 2,
	USDT_MEMORY = 3, /* at a register plus the value */
};

struct usdt_argument {
	__s32 value;
	__u8 place; /* enum usdt_place */
	__u8 slot;  /* of the register, in struct pt_regs */
	__u8 size;
	__u8 reserved;
};

struct probed_process {
	__u64 namespace_device; /* of its PID namespace, in which threads are numbered here */
	__u64 namespace_inode;
	__u64 space; /* see struct rule_key */
	struct python_shape python;
	__u32 hash_offset; /* in struct ncclComm, if @counters_offset is not 0 */
	__u32 counters_offset;
	struct usdt_argument usdt[USDT_SITES_MAX][USDT_ARGUMENTS_MAX];

	__u64 dropped_events;
	__u64 dropped_stacks;
};

struct thread_key {
	__u32 tid;
	__u16 process;
	__u16 function; /* 0 in the map of Python's thread states */
};

enum event_kind {
	EVENT_CALL = 1,
	EVENT_STACK = 2,
	EVENT_CORRELATION = 3,
	EVENT_KERNELS = 4,
};

struct event_head {
	__u16 kind; /* enum event_kind */
	__u16 process;
	__u32 number; /* by kind: a function, a record, a correlation ID, a count of kernels */
};

/* The start of a CUlaunchConfig, and of the same fields in a CUPTI record. */
struct geometry {
	__u32 grid[3];
	__u32 block[3];
};

struct call_event {
	struct event_head head;
	__u32 tid;
	__u32 result;
	__u64 start_ns; /* monotonic; in the map of open calls, 0 once it has returned */
	__u64 end_ns;	/* 0 if it is not timed */
	__u64 stack;	/* the key of an earlier struct stack_event, or 0 */
	__u64 words[CALL_WORDS];
	union {
		struct geometry geometry;
		struct {
			__u64 hash;
			__u64 launched; /* collectives, before this call */
		} communicator;
	};
};

/* A call whose return has not been seen. An exception or a longjmp() may have left it. */
struct open_call {
	struct call_event event;
	__u64 stack_pointer; /* the same at its entry and at its return */
	__u64 top_of_stack;  /* the word there, which on x86-64 is the return address */
};

/* For EVENT_STACK, the record is the reader's until it sets the status to RECORD_ASKED. */
struct stack_event {
	struct event_head head;
	__u64 stack;
};

struct kernel_timing {
	__u64 start_ns; /* on the wall clock */
	__u64 end_ns;
	__u64 name; /* the address of a string that CUPTI keeps */
	struct geometry geometry;
	__u32 correlation;
	__u32 stream;
};

struct kernels_event {
	struct event_head head;
	struct kernel_timing kernels[];
};

/* The start of CUpti_ActivityKernel5 and of every later one. */
#define CUPTI_KIND_KERNEL 3
#define CUPTI_KIND_CONCURRENT_KERNEL 10

struct cupti_kernel {
	__u32 kind;
	__u8 before_start[12];
	__u64 start;
	__u64 end;
	__u8 before_stream[16];
	__u32 stream;
	struct geometry geometry;
	__u8 before_correlation[16];
	__u32 correlation;
	__u64 grid_id;
	__u64 name;
};

_Static_assert(sizeof(union probe_site) == 8, "a cookie");
_Static_assert(sizeof(struct call_event) == 152, "shared with BPF");
_Static_assert(sizeof(struct kernel_timing) == 56, "shared with BPF");
_Static_assert(sizeof(struct cupti_kernel) == 112, "CUPTI's layout");
