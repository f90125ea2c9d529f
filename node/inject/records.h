/* SPDX-License-Identifier: MIT */
/*
 * What libhangdx.so keeps in the memory of a job, for an agent to read from outside.
 *
 * The library only writes, and never knows whether anyone reads. A reader takes no lock, so in a
 * process that moves it may see a record half written; in one that is stuck, it cannot. Times are
 * on the wall clock. Any change of layout needs a new RECORDS_VERSION.
 */
#pragma once

#include <stdint.h>

#define RECORDS_SYMBOL "hangdx_records"
#define RECORDS_VERSION 1

#define RECORDS_COMMUNICATORS 256 /* with more, the analysis does without the records */
#define RECORDS_OPERATIONS 8192	  /* unfinished ones, in each communicator */
#define RECORDS_PEERS 64	  /* with more, the peer that a transfer waits for is not judged */
#define RECORDS_LINKS 1024	  /* of a communicator; the rest are left out */
#define RECORDS_CHANNELS 64
#define RECORDS_FUNCTION_SIZE 16
#define RECORDS_TYPE_SIZE 16

#define RECORDS_TIMINGS 65536 /* a ring; `hangdx gpu` counts those that it missed */
#define RECORDS_STREAMS 256   /* the one that has been idle for longest makes way */
#define RECORDS_SITES 16384
#define RECORDS_FRAMES 262144  /* of all sites */
#define RECORDS_SITE_FRAMES 64 /* the innermost are kept */

enum record_kind {
	RECORD_COLLECTIVE = 0,
	RECORD_SEND = 1,
	RECORD_RECEIVE = 2,
};

/** It runs while more of its channels have started than stopped. */
struct operation_record {
	uint64_t number;   /* in its communicator, from 1; its slot is this modulo their count */
	uint64_t sequence; /* among collectives, or transfers like it with its peer; 0 if unknown */
	uint64_t elements;
	int64_t enqueued_ns;
	int64_t started_ns;
	char function[RECORDS_FUNCTION_SIZE]; /* NCCL's words, perhaps without a terminator */
	char type[RECORDS_TYPE_SIZE];
	uint32_t peer;
	uint16_t started_channels;
	uint16_t stopped_channels;
	uint8_t kind;	   /* enum record_kind */
	uint8_t is_silent; /* NCCL will not report its start */
	uint8_t reserved[6];
};

struct peer_record {
	uint64_t counts[2]; /* of sends and of receives */
	uint32_t key;	    /* the peer's rank plus 1; 0 if the slot is free */
	uint32_t reserved;
};

/** One direction of one channel of a connection through the network. */
union link_key {
	uint64_t word; /* 0 if the slot is free */
	struct {
		uint32_t peer;
		uint8_t channel;
		uint8_t is_send;
		uint8_t is_transfer; /* sends and receives have connections of their own */
		uint8_t is_used;
	};
};

struct link_record {
	union link_key key;
	uint64_t waiting_steps; /* a bit for each piece that waits for the network alone */
};

struct communicator_head {
	uint64_t hash;
	uint32_t rank;
	uint32_t size;
	uint64_t enqueued; /* the number of the newest operation */
	uint64_t collectives;
	uint64_t newest_unrecorded; /* one that found its slot taken by an unfinished one */
	uint32_t has_more_peers;
	uint32_t reserved[7]; /* another thread writes the rest */

	uint64_t newest_started;
	uint64_t started_channels;
	uint64_t stopped_channels;
	uint64_t finished_steps;
};

struct communicator_record {
	struct communicator_head head;
	struct peer_record peers[RECORDS_PEERS];
	struct link_record links[RECORDS_LINKS];
	struct operation_record operations[RECORDS_OPERATIONS];
};

/** When NCCL last enqueued or finished anything, and the pauses before that. */
struct pace_record {
	int64_t latest_ns;
	int64_t longest_gaps_ns[2]; /* in this period and in the one before */
	uint64_t gap_count;
};

struct frame_record {
	uint64_t code;
	uint64_t name; /* the code's, to notice its being replaced */
	uint64_t instruction;
};

/** The Python stack of a launch. Its number is its index plus 1, and 0 stands for none. */
struct site_record {
	uint64_t hash;
	uint32_t first_frame;
	uint32_t frame_count; /* 0 until the frames are there */
};

struct kernel_record {
	uint64_t start_ns; /* 0 if unknown */
	uint64_t end_ns;
	uint64_t name; /* the address of a string that CUPTI keeps */
	uint32_t grid[3];
	uint32_t block[3];
	uint32_t correlation;
	uint32_t stream;
	uint32_t site;
	uint32_t is_in_graph;
};

/** Negative if @a was launched before @b. The kernels of a graph share an ID, and IDs wrap around.
 */
static inline int32_t records_launch_order(const struct kernel_record *a,
					   const struct kernel_record *b)
{
	return (int32_t)(a->correlation - b->correlation);
}

struct stream_record {
	uint32_t context;
	uint32_t stream;
	int64_t last_end_ns;
	uint32_t unfinished_count; /* the rest means nothing if this is 0 */
	uint32_t reserved;
	struct kernel_record oldest;
	int64_t launched_ns;
	uint64_t run_count; /* of earlier kernels of that name */
	uint64_t total_ns;
	uint64_t longest_ns;
};

struct kernels_head {
	uint64_t timing_count; /* ever; the slot of each is its index modulo their count */
	uint64_t dropped;      /* by CUPTI, or forced out of it with no times */
	uint32_t stream_count;
	uint32_t is_unanswered; /* launches were seen, and CUPTI gave no record of them */
};

struct kernels_record {
	struct kernels_head head;
	struct stream_record streams[RECORDS_STREAMS];
	struct site_record sites[RECORDS_SITES];
	struct frame_record frames[RECORDS_FRAMES];
	struct kernel_record timings[RECORDS_TIMINGS];
};

enum tracing_status {
	TRACING_OFF = 0,
	TRACING_ON = 1,
	TRACING_NO_CUPTI = 2,
	TRACING_TAKEN = 3, /* by another profiler */
	TRACING_FAILED = 4,
};

struct records {
	uint32_t version;
	uint32_t tracing;	/* enum tracing_status */
	uint32_t tracing_error; /* CUPTI's */
	uint32_t has_lost_next; /* the user's own NCCL plugin gets no events */
	uint32_t has_lost_events;
	uint32_t reserved;
	struct pace_record pace;
	struct kernels_record *kernels;
	struct communicator_record *communicators[RECORDS_COMMUNICATORS]; /* NULL if free */
};

_Static_assert(sizeof(struct operation_record) == 88 && sizeof(struct communicator_head) == 104 &&
		       sizeof(struct kernel_record) == 64 && sizeof(struct stream_record) == 120 &&
		       sizeof(struct records) == 2112,
	       "a new layout needs a new RECORDS_VERSION");
