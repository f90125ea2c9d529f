// SPDX-License-Identifier: MIT
#include "protocol/gpu_trace.h"

#include <sys/param.h>

#include "base/clock.h"

#define ARGUMENTS_MAX 16
#define STANDING_SLACK_MS 5000
#define STEP_BITS 3

_Static_assert(GPU_BUCKETS_PER_DOUBLING == 1 << STEP_BITS, "buckets follow the leading bits");

/* clang-format off */
const struct codec_type gpu_request_codec = CODEC_TYPE(gpu_request,
	CODEC_UINT(1, gpu_request, id),
	CODEC_UINT(2, gpu_request, events),
	CODEC_UINT(3, gpu_request, lease_ms),
	CODEC_BOOL(4, gpu_request, stays),
	CODEC_BOOL(5, gpu_request, with_stacks),
	CODEC_BOOL(6, gpu_request, with_arguments),
	CODEC_BOOL(7, gpu_request, with_spans));

static const struct codec_type tally_codec = CODEC_TYPE(gpu_tally,
	CODEC_ENUM(1, gpu_tally, event, GPU_EVENT_COUNT - 1),
	CODEC_TEXT(2, gpu_tally, name),
	CODEC_TEXT(3, gpu_tally, details),
	CODEC_UINT(4, gpu_tally, stack_id),
	CODEC_UINT(5, gpu_tally, count),
	CODEC_UINT(6, gpu_tally, total_ns),
	CODEC_UINT(7, gpu_tally, longest_ns),
	CODEC_UINT(8, gpu_tally, first_bucket),
	CODEC_NUMBERS(9, gpu_tally, buckets, bucket_count, GPU_BUCKETS));

static const struct codec_type span_codec = CODEC_TYPE(gpu_span,
	CODEC_INT(1, gpu_span, start_ns),
	CODEC_UINT(2, gpu_span, duration_ns),
	CODEC_UINT(3, gpu_span, tally),
	CODEC_UINT(4, gpu_span, lane));

static const struct codec_type call_codec = CODEC_TYPE(gpu_call,
	CODEC_TEXT(1, gpu_call, name),
	CODEC_TEXT(2, gpu_call, details),
	CODEC_NUMBERS(3, gpu_call, arguments, argument_count, ARGUMENTS_MAX),
	CODEC_INT(4, gpu_call, start_ns),
	CODEC_UINT(5, gpu_call, duration_ns),
	CODEC_UINT(6, gpu_call, stack_id),
	CODEC_UINT(7, gpu_call, communicator),
	CODEC_UINT(8, gpu_call, sequence),
	CODEC_UINT(9, gpu_call, tid),
	CODEC_UINT(10, gpu_call, result),
	CODEC_ENUM(11, gpu_call, state, GPU_CALL_OPEN));

const struct codec_type gpu_trace_codec = CODEC_TYPE(gpu_trace,
	CODEC_INT(1, gpu_trace, from_ns),
	CODEC_INT(2, gpu_trace, to_ns),
	CODEC_UINT(3, gpu_trace, events),
	CODEC_ARRAY(4, gpu_trace, tallies, tally_count, tally_codec, GPU_TALLIES_MAX),
	CODEC_ARRAY(5, gpu_trace, spans, span_count, span_codec, GPU_SPANS_MAX),
	CODEC_ARRAY(6, gpu_trace, calls, call_count, call_codec, GPU_CALLS_MAX),
	CODEC_UINT(7, gpu_trace, dropped_events),
	CODEC_UINT(8, gpu_trace, dropped_stacks),
	CODEC_UINT(9, gpu_trace, dropped_spans));
/* clang-format on */

struct gpu_request gpu_request_standing(int64_t interval_ns)
{
	return (struct gpu_request){
		.events = 1U << GPU_EVENT_COLLECTIVE | 1U << GPU_EVENT_TRANSFER |
			  1U << GPU_EVENT_GRAPH,
		.lease_ms = MIN(3 * interval_ns / NS_PER_MS + STANDING_SLACK_MS, GPU_LEASE_MAX_MS),
		.stays = true,
	};
}

const char *gpu_event_name(enum gpu_event event)
{
	static const char *const names[GPU_EVENT_COUNT] = {
		[GPU_EVENT_COLLECTIVE] = "collective",
		[GPU_EVENT_TRANSFER] = "transfer",
		[GPU_EVENT_SYNC] = "sync",
		[GPU_EVENT_GRAPH] = "graph",
		[GPU_EVENT_ALLOC] = "alloc",
		[GPU_EVENT_COPY] = "copy",
		[GPU_EVENT_LAUNCH] = "launch",
		[GPU_EVENT_KERNEL] = "kernel",
	};

	return names[event];
}

uint32_t gpu_bucket_of(uint64_t duration_ns)
{
	if (duration_ns < GPU_BUCKETS_PER_DOUBLING)
		return duration_ns;

	uint32_t shift = 63 - __builtin_clzll(duration_ns) - STEP_BITS;
	uint32_t bucket = shift * GPU_BUCKETS_PER_DOUBLING + (duration_ns >> shift);

	return bucket < GPU_BUCKETS ? bucket : GPU_BUCKETS - 1;
}

uint64_t gpu_bucket_ns(uint32_t bucket)
{
	if (bucket < 2 * GPU_BUCKETS_PER_DOUBLING)
		return bucket;

	uint32_t shift = bucket / GPU_BUCKETS_PER_DOUBLING - 1;
	uint64_t leading = GPU_BUCKETS_PER_DOUBLING + bucket % GPU_BUCKETS_PER_DOUBLING;

	return (2 * leading + 1) << (shift - 1);
}
