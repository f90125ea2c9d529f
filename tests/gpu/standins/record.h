/* SPDX-License-Identifier: MIT */
/* CUPTI's record of a kernel on the stand-in's one stream, as yet without its times. */
#pragma once

#include <cupti.h>

#include "tests/gpu/standins/standin.h"

#define STANDIN_STREAM_ID 7

static inline CUpti_ActivityKernel9 standin_record(const struct standin_work *work)
{
	return (CUpti_ActivityKernel9){ .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
					.streamId = STANDIN_STREAM_ID,
					.gridX = (int32_t)work->grid[0],
					.gridY = (int32_t)work->grid[1],
					.gridZ = (int32_t)work->grid[2],
					.blockX = (int32_t)work->block[0],
					.blockY = (int32_t)work->block[1],
					.blockZ = (int32_t)work->block[2],
					.correlationId = work->correlation,
					.graphId = work->graph,
					.name = work->function->name };
}
