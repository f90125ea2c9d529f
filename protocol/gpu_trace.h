/* SPDX-License-Identifier: MIT */
/* What probes on NCCL, the CUDA driver and parcagpu saw in one process between two samples. */
#pragma once

#include "protocol/codec.h"

/* Between two samples. The last 256 go by name alone, and the rest count as dropped. */
#define GPU_TALLIES_MAX 2048
#define GPU_SPANS_MAX 32768
#define GPU_RING_CALLS 48 /* of NCCL's, and as many of the driver's */
#define GPU_OPEN_CALLS_MAX 32
#define GPU_CALLS_MAX (2 * GPU_RING_CALLS + GPU_OPEN_CALLS_MAX)
#define GPU_BUCKETS_PER_DOUBLING 8
#define GPU_BUCKETS 400 /* up to 52 days */
#define GPU_LEASE_MAX_MS (3600 * 1000)

/** What can be probed. A set of them has the bit 1 << kind for each. */
enum gpu_event {
	GPU_EVENT_COLLECTIVE = 0,
	GPU_EVENT_TRANSFER = 1,
	GPU_EVENT_SYNC = 2,
	GPU_EVENT_GRAPH = 3,
	GPU_EVENT_ALLOC = 4,
	GPU_EVENT_COPY = 5,
	GPU_EVENT_LAUNCH = 6,
	GPU_EVENT_KERNEL = 7, /* time on the device, from parcagpu */
	GPU_EVENT_COUNT
};

#define GPU_EVENTS_ALL ((1U << GPU_EVENT_COUNT) - 1)
#define GPU_EVENTS_HOT (1U << GPU_EVENT_COPY | 1U << GPU_EVENT_LAUNCH)
#define GPU_EVENTS_DEFAULT (GPU_EVENTS_ALL & ~GPU_EVENTS_HOT)

/** Part of a request for a capture. With no @events, nothing is probed. */
struct gpu_request {
	uint64_t id;	   /* requests that are equal in all share their probes */
	uint32_t events;   /* a set of enum gpu_event */
	uint32_t lease_ms; /* the probes go once a process has not been sampled for so long */
	bool stays;	   /* see gpu_request_standing() */
	bool with_stacks;
	bool with_arguments; /* the raw words of each call in the ring */
	bool with_spans;
};

/** Calls or kernels that agree in name, details and stack. */
struct gpu_tally {
	const char *name;    /* a function, or a kernel as it is mangled */
	const char *details; /* "Float[1024]", "grid 80x1x1 block 256x1x1", or "" */
	uint64_t stack_id;   /* of the call or the launch; 0 if there is none */
	uint64_t count;
	uint64_t total_ns;
	uint64_t longest_ns;
	uint32_t *buckets; /* counts by gpu_bucket_of() from @first_bucket; none if not timed */
	uint32_t bucket_count;
	uint16_t first_bucket;
	uint8_t event; /* enum gpu_event */
};

/** One call or kernel on a timeline. */
struct gpu_span {
	int64_t start_ns; /* on the host's wall clock */
	uint64_t duration_ns;
	uint32_t tally; /* an index, which a reader must check */
	uint32_t lane;	/* a thread, or a kernel's stream */
};

enum gpu_call_state {
	GPU_CALL_UNTIMED = 0, /* its return was not seen */
	GPU_CALL_RETURNED = 1,
	GPU_CALL_OPEN = 2, /* it has not returned, and its duration is that so far */
};

struct gpu_call {
	const char *name;
	const char *details;
	uint64_t *arguments;
	int64_t start_ns;
	uint64_t duration_ns;
	uint64_t stack_id;
	uint64_t communicator; /* its hash, or 0 */
	uint64_t sequence;     /* among the counted collectives of that, from 1; or 0 */
	uint32_t argument_count;
	uint32_t tid;
	uint32_t result; /* a CUresult or an ncclResult_t */
	uint8_t state;	 /* enum gpu_call_state */
};

struct gpu_trace {
	int64_t from_ns; /* what the tallies and spans cover, on the host's wall clock */
	int64_t to_ns;
	struct gpu_tally *tallies;
	struct gpu_span *spans;
	struct gpu_call *calls; /* the latest, however old, and all open ones; oldest first */
	uint32_t tally_count;
	uint32_t span_count;
	uint32_t call_count;
	uint32_t events;	 /* those that are tallied; none if the probes are standing ones */
	uint64_t dropped_events; /* missing from the tallies */
	uint64_t dropped_stacks; /* of events that were counted */
	uint64_t dropped_spans;
};

extern const struct codec_type gpu_request_codec;
extern const struct codec_type gpu_trace_codec;

/**
 * What a watch adds to the samples that it takes every @interval_ns. These probes outlast the
 * capture, and see only the start of each call. They keep no tallies, but any later sample of a
 * process whose calls have ceased has its latest ones.
 */
struct gpu_request gpu_request_standing(int64_t interval_ns);

/** The word that --events and JSON use: "launch". */
const char *gpu_event_name(enum gpu_event event);

/** The bucket of a histogram that @duration_ns falls in. Each is at most an eighth wide. */
uint32_t gpu_bucket_of(uint64_t duration_ns);

/** The duration in the middle of @bucket, which is below GPU_BUCKETS. */
uint64_t gpu_bucket_ns(uint32_t bucket);
