/* SPDX-License-Identifier: MIT */
/* From the frames that the unwinder found to functions, files and lines. */
#pragma once

#include "bpf/walk.h"
#include "node/python/objects.h"
#include "protocol/stack.h"

struct python_code {
	uint64_t address;
	const char *name;
	const char *file;

	/* private */
	uint64_t name_address;
	const uint8_t *lines;
	size_t lines_size;
	int32_t first_line;
	int32_t first_traceable;
	int64_t last_offset; /* the last look-up, which many threads and recursion repeat */
	uint32_t last_line;
};

struct python_call {
	const struct python_code *code;
	uint64_t frame;
	uint64_t anchor; /* an address in the native frame that evaluates it, or 0 if unknown */
	uint32_t line;
};

/** It points into @call's code. */
static inline struct frame python_call_frame(const struct python_call *call)
{
	return (struct frame){ .kind = FRAME_PYTHON,
			       .function = call->code->name,
			       .file = call->code->file,
			       .module = "",
			       .line = call->line };
}

/**
 * Turn @count @frames into the calls that a traceback would show. Do it at once after the walk.
 *
 * @ret has room for @count. Return: false if it stopped at a frame that is none.
 */
bool python_calls_from(struct python_reader *reader, const struct python_frame *frames,
		       uint32_t count, struct python_call *ret, uint32_t *ret_count);

/** The call at byte @offset of the code object at @code, with no frame. False if that is none. */
bool python_call_at(struct python_reader *reader, uint64_t code, int64_t offset,
		    struct python_call *ret);

/** The line of the instruction at byte @offset of a code object of 3.@minor; or 0. */
uint32_t python_line_at(int minor, const uint8_t *table, size_t size, int32_t first_line,
			int64_t offset);
