// SPDX-License-Identifier: MIT
#include "node/gpu/probes/functions.h"

#include <inttypes.h>

/* clang-format off */
#define NCCL(call, words, ...) \
	{ "nccl" #call, { "", "Config" }, GPU_EVENT_COLLECTIVE, words, .elements = 3, __VA_ARGS__ }
#define TRANSFER(call) \
	{ "nccl" #call, { "" }, GPU_EVENT_TRANSFER, 6, .communicator = 5, .elements = 2, .peer = 4 }
#define DRIVER(call, plain, per_thread, event, words, ...) \
	{ "cu" #call, { plain, per_thread }, GPU_EVENT_##event, .word_count = words, __VA_ARGS__ }

/* Not ncclBcast, which calls ncclBroadcast. */
const struct function functions[] = {
	NCCL(AllReduce, 7, .communicator = 6, .is_counted = true),
	NCCL(ReduceScatter, 7, .communicator = 6, .is_counted = true),
	NCCL(AllGather, 6, .communicator = 5, .is_counted = true),
	NCCL(Broadcast, 7, .communicator = 6, .peer = 5, .is_counted = true),
	NCCL(Reduce, 8, .communicator = 7, .peer = 6, .is_counted = true),
	NCCL(AlltoAll, 6, .communicator = 5),
	NCCL(Gather, 7, .communicator = 6, .peer = 5),
	NCCL(Scatter, 7, .communicator = 6, .peer = 5),
	{ "ncclGroupEnd", { "" }, GPU_EVENT_COLLECTIVE, .word_count = 0 },
	TRANSFER(Send),
	TRANSFER(Recv),

	DRIVER(StreamSynchronize, "", "_ptsz", SYNC, 1),
	DRIVER(EventSynchronize, "", NULL, SYNC, 1),
	DRIVER(CtxSynchronize, "", "_v2", SYNC, 0),
	DRIVER(GraphLaunch, "", "_ptsz", GRAPH, 2),
	DRIVER(MemAlloc, "_v2", NULL, ALLOC, 2, .bytes = 2),
	DRIVER(MemAllocAsync, "", "_ptsz", ALLOC, 3, .bytes = 2),
	DRIVER(MemCreate, "", NULL, ALLOC, 4, .bytes = 2),
	DRIVER(MemHostAlloc, "", NULL, ALLOC, 3, .bytes = 2),
	DRIVER(MemFree, "_v2", NULL, ALLOC, 1),
	DRIVER(MemFreeAsync, "", "_ptsz", ALLOC, 2),
	DRIVER(Memcpy, "", "_ptds", COPY, 3, .bytes = 3),
	DRIVER(MemcpyAsync, "", "_ptsz", COPY, 4, .bytes = 3),
	DRIVER(MemcpyDtoH, "_v2", "_v2_ptds", COPY, 3, .bytes = 3),
	DRIVER(MemcpyDtoHAsync, "_v2", "_v2_ptsz", COPY, 4, .bytes = 3),
	DRIVER(MemcpyHtoD, "_v2", "_v2_ptds", COPY, 3, .bytes = 3),
	DRIVER(MemcpyHtoDAsync, "_v2", "_v2_ptsz", COPY, 4, .bytes = 3),
	DRIVER(MemcpyDtoD, "_v2", "_v2_ptds", COPY, 3, .bytes = 3),
	DRIVER(MemcpyDtoDAsync, "_v2", "_v2_ptsz", COPY, 4, .bytes = 3),
	DRIVER(LaunchKernel, "", "_ptsz", LAUNCH, 11, .grid = 2),
	DRIVER(LaunchCooperativeKernel, "", "_ptsz", LAUNCH, 10, .grid = 2),
	DRIVER(LaunchKernelEx, "", "_ptsz", LAUNCH, 4, .has_config = true),
};

/* By ncclDataType_t, with the names that PyTorch's Flight Recorder uses. */
static const char *const type_names[] = {
	"Char", "Byte", "Int", "UInt32", "Long", "UInt64", "Half", "Float", "Double", "BFloat16",
	"Float8_e4m3fn", "Float8_e5m2",
};
/* clang-format on */

const size_t function_count = ARRAY_SIZE(functions);

/* The upper half of a word that holds a 32-bit argument is left over from something else. */
struct shape function_shape(const struct function *function, const struct call_event *call)
{
	struct shape shape = { 0 };

	if (function->elements) {
		shape.amount = call->words[function->elements - 1];
		shape.type = call->words[function->elements];
	}
	if (function->bytes)
		shape.amount = call->words[function->bytes - 1];
	if (function->peer)
		shape.peer = call->words[function->peer - 1];
	if (function->has_config)
		shape.geometry = call->geometry;
	for (int i = 0; function->grid && i < 3; i++) {
		shape.geometry.grid[i] = call->words[function->grid - 1 + i];
		shape.geometry.block[i] = call->words[function->grid + 2 + i];
	}
	return shape;
}

static const char *describe_elements(const struct function *function, const struct shape *shape,
				     struct arena *arena)
{
	const char *type = shape->type < ARRAY_SIZE(type_names)
				   ? type_names[shape->type]
				   : arena_printf(arena, "Type%u", shape->type);
	const char *text = arena_printf(arena, "%s[%" PRIu64 "]", type, shape->amount);

	if (!function->peer)
		return text;
	return arena_printf(arena, "%s %s %d", text,
			    function->event == GPU_EVENT_TRANSFER ? "peer" : "root",
			    (int32_t)shape->peer);
}

const char *function_describe(const struct function *function, const struct shape *shape,
			      struct arena *arena)
{
	const __u32 *grid = shape->geometry.grid, *block = shape->geometry.block;

	if (function && function->elements)
		return describe_elements(function, shape, arena);
	if (function && function->bytes)
		return arena_printf(arena, "%" PRIu64 " bytes", shape->amount);
	if (!grid[0])
		return "";
	return arena_printf(arena, "grid %ux%ux%u block %ux%ux%u", grid[0], grid[1], grid[2],
			    block[0], block[1], block[2]);
}
