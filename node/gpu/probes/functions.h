/* SPDX-License-Identifier: MIT */
/*
 * The functions of NCCL and of the CUDA driver that are probed, and what their arguments mean.
 *
 * The driver's handles have no names, so a launch is known by its geometry and its stack.
 */
#pragma once

#include "bpf/gpu.h"
#include "protocol/gpu_trace.h"

#define FUNCTION_SUFFIXES_MAX 2

/* Arguments are numbered from 1, and 0 says that there is none. */
struct function {
	const char *name;
	/* Its symbols are the name with each of these. Either may be missing from a release. */
	const char *suffixes[FUNCTION_SUFFIXES_MAX];
	enum gpu_event event;
	uint8_t word_count;
	uint8_t communicator;
	uint8_t elements; /* followed by their type */
	uint8_t peer;	  /* or root */
	uint8_t bytes;
	uint8_t grid;	 /* followed by the rest of the geometry */
	bool has_config; /* the first argument points to the geometry */
	bool is_counted; /* see enum counted_collective */
};

extern const struct function functions[];
extern const size_t function_count;

/** What sets a call apart from others of its function. It has no padding. */
struct shape {
	uint64_t amount; /* elements or bytes */
	uint32_t type;
	uint32_t peer;
	struct geometry geometry;
};

static inline bool function_is_nccl(const struct function *function)
{
	return function->event == GPU_EVENT_COLLECTIVE || function->event == GPU_EVENT_TRANSFER;
}

struct shape function_shape(const struct function *function, const struct call_event *call);

/** As in "Float[1024] root 0". @function is NULL for a kernel. */
const char *function_describe(const struct function *function, const struct shape *shape,
			      struct arena *arena);
