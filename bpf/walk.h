/* SPDX-License-Identifier: MIT */
/* The state and the results of walking one stack, in BPF or on the host. */
#pragma once

#include "bpf/rule.h"

/* Why a walk, or one step of it, ended. */
enum walk_stop {
	WALK_GOING = 0,
	WALK_ROOT = 1,		/* it reached the outermost frame */
	WALK_NO_RULE = 2,	/* BPF has not been given the rule for the next frame */
	WALK_FAULT = 3,		/* memory could not be read */
	WALK_TOO_DEEP = 4,	/* there is no room for more frames */
	WALK_NO_REGISTER = 5,	/* the rule needs a register whose value is unknown */
	WALK_CORRUPT = 6,	/* the next frame is no frame */
	WALK_UNSUPPORTED = 7,	/* see RULE_UNSUPPORTED */
	WALK_NO_TABLE = 8,	/* code with neither a table nor a frame pointer */
	WALK_NO_FILE = 9,	/* the file that has the table could not be read */
	WALK_PROBED = 10,	/* a return probe has replaced the return address */
	WALK_WANTS_MEMORY = 11, /* fetch the line that the cache wants, and take the step again */
	WALK_NO_START = 12,	/* the kernel shows no registers to start from */
};

#define PROBED_RETURNS_MAX 8

/* A return probe sends a function back to a trampoline, and the kernel keeps the real address. */
struct probed_return {
	__u64 sp; /* on entry to the function */
	__u64 address;
};

/* Few saved registers are ever needed, so the cursor notes where each lies and reads it later. */
struct native_cursor {
	__u64 values[REG_COUNT];
	struct probed_return probed[PROBED_RETURNS_MAX];
	__u64 known;
	__u64 in_memory;  /* for these, the value is the register's address */
	__u32 after_call; /* the program counter is a return address */
	__u32 stop;	  /* enum walk_stop */
};

struct native_frame {
	__u64 address; /* inside the call instruction, or of the one that was interrupted */
	__u64 sp;
};

/* How a version of CPython ties its frames to the calls of its evaluator on the C stack. */
enum python_style {
	PYTHON_UNTIED = 0,	/* 3.9: one call for each frame, and no trace of it */
	PYTHON_CFRAME_EACH = 1, /* 3.10: a CFrame for each frame */
	PYTHON_CFRAME_RUNS = 2, /* 3.11: a CFrame for each run of frames that ends with is_entry */
	PYTHON_SHIMS = 3,	/* from 3.12: each call links a frame that lies on the C stack */
};

/* From 3.14, in the low bits of a frame's references. With both set, the rest is a loop's index. */
#define PYTHON_REFERENCE_TAGS 3ULL

/* The offsets that a walk needs. */
struct python_shape {
	__u32 style;	    /* enum python_style */
	__u32 thread_frame; /* 0 if only the CFrame has it */
	__u32 thread_cframe;
	__u32 cframe_frame;
	__u32 cframe_previous;
	__u32 frame_previous;
	__u32 frame_code;
	__u32 frame_instruction;
	__u32 frame_marker; /* the byte is_entry, or owner */
	__u32 code_name;
};

struct python_cursor {
	struct python_shape shape;
	__u64 thread_state; /* 0 if the thread has none */
	__u64 frame;
	__u64 cframe;
	__u32 started;
	__u32 stop; /* enum walk_stop */
};

struct python_frame {
	__u64 address;
	__u64 code;	   /* 0 for a shim */
	__u64 name;	   /* the code's co_name, to notice its being replaced; 0 if unreadable */
	__u64 instruction; /* the word that holds the pointer, or f_lasti */
	__u64 anchor;	   /* in the evaluator's native frame; with shims, only they have one */
};

/*
 * A read of another process costs a microsecond however small it is, so it reads whole lines. A
 * step touches at most five, and the oldest line is the one that is replaced.
 */
#define MEMORY_LINE_SIZE 1024
#define MEMORY_LINES 8
#define MEMORY_LINE_READ 1
#define MEMORY_LINE_UNREADABLE 2

struct memory_cache {
	__u64 tags[MEMORY_LINES]; /* a line's address and one of the two flags; 0 if empty */
	__u64 words[MEMORY_LINES][MEMORY_LINE_SIZE / 8];
	__u64 wanted; /* the line that a step found missing */
	__u32 fills;
	__u32 stop; /* enum walk_stop: what has gone wrong in this step so far */
};

_Static_assert(sizeof(struct native_cursor) == 8 * REG_COUNT + 152, "shared with BPF");
_Static_assert(sizeof(struct python_cursor) == 72, "shared with BPF");
