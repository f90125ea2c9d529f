/* SPDX-License-Identifier: MIT */
/* A symbolised stack. Values that reach the wire or disk are numbered by hand and never reused. */
#pragma once

#include "protocol/codec.h"

#define STACK_FRAMES_MAX 16384

enum frame_kind {
	FRAME_NATIVE = 0,
	FRAME_PYTHON = 1,
	FRAME_KERNEL = 2,
};

struct frame {
	const char *function; /* demangled, without parameters; "" if it has no name */
	const char *file;     /* the source file, or "" */
	const char *module;   /* native: the path of the ELF file in the process, or "[vdso]" */
	uint64_t address;     /* native: the ELF address, which is the same in every process */
	uint32_t line;	      /* 0 if unknown */
	uint8_t kind;	      /* enum frame_kind */
	bool inlined;	      /* into the next frame */
};

struct stack {
	uint64_t id;	      /* a hash of everything else; never 0 */
	struct frame *frames; /* innermost first, in true order */
	uint32_t frame_count;
	const char *incomplete; /* why frames are missing, or "" if none is */
};

extern const struct codec_type frame_codec;
extern const struct codec_type stack_codec;

/** "python", "native" or "kernel". */
const char *frame_kind_name(enum frame_kind kind);

/** True for a Python source file of the standard library or of an installed package. */
bool frame_file_is_library(const char *file);

/** True for a native frame that only runs the interpreter, binds to it or starts a thread. */
bool frame_is_plumbing(const struct frame *frame);

/** True for a frame of the job's own code. @in_python: its stack has Python frames. */
bool frame_is_users(const struct frame *frame, bool in_python);
