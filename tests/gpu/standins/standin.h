/* SPDX-License-Identifier: MIT */
/* What the stand-ins for NVIDIA's libraries share, in place of their private interfaces. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define STANDIN_PARAMETERS 4

/** A kernel. It takes STANDIN_PARAMETERS 64-bit words, and runs on the device's thread. */
struct CUfunc_st {
	const char *name;
	void (*run)(const uint64_t *parameters);
};

struct standin_work {
	CUfunction function;
	uint64_t parameters[STANDIN_PARAMETERS];
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t correlation;
	uint32_t graph;
};

/** As CUPTI's callbacks: one as a launch returns, and one on the device's thread after a kernel. */
struct standin_subscriber {
	void (*launched)(uint32_t correlation, const char *name);
	void (*finished)(const struct standin_work *work, uint64_t start_ns, uint64_t end_ns);
	void (*idle)(void);
	/* For the stand-in for CUPTI itself: */
	void (*entering)(const struct standin_work *work);
	void (*queued)(const struct standin_work *work);
	void (*synchronized)(void);
};

void standin_subscribe(const struct standin_subscriber *subscriber);

/** A graph of @count launches of @function, each of which takes @duration_us. */
CUgraphExec standin_graph(CUfunction function, uint32_t count, uint64_t duration_us);

void standin_sleep_us(uint64_t duration_us);
