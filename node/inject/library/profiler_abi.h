/* SPDX-License-Identifier: MIT */
/*
 * The part of NCCL's profiler interface, versions 4 to 6, that hangdx uses. NCCL installs no header
 * for it; `make test-gpu` holds these layouts against the real library's debug information.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum profiler_type {
	PROFILE_GROUP = 1 << 0,
	PROFILE_COLLECTIVE = 1 << 1,
	PROFILE_TRANSFER = 1 << 2,
	PROFILE_PROXY = 1 << 3,
	PROFILE_STEP = 1 << 4,
	PROFILE_PROXY_CONTROL = 1 << 5,
	PROFILE_CHANNEL = 1 << 6,
	PROFILE_NETWORK = 1 << 7,
	/* From version 5: */
	PROFILE_GROUP_CALL = 1 << 8,
	PROFILE_COLLECTIVE_CALL = 1 << 9,
	PROFILE_TRANSFER_CALL = 1 << 10,
	PROFILE_LAUNCH = 1 << 11,
	/* From version 6: */
	PROFILE_COPY_COLLECTIVE = 1 << 12,
	PROFILE_COPY_SYNC = 1 << 13,
	PROFILE_COPY_BATCH = 1 << 14,
};

enum profiler_state {
	PROFILE_SEND_AWAITS_GPU = 8,
	PROFILE_SEND_IN_FLIGHT = 9,
	PROFILE_RECEIVE_POSTED = 10,
	PROFILE_RECEIVE_ARRIVED = 11,
	PROFILE_RECEIVE_AWAITS_GPU = 12,
	PROFILE_SEND_AWAITS_PEER = 20,
	PROFILE_CHANNEL_STOPPED = 22,
};

#define PROFILER_LOG_WARNING 2
#define PROFILER_LOG_ALWAYS (~0UL)

/** In version 4 only the first byte of @type is set, and nothing lies beyond a @group. */
struct profiler_event {
	uint64_t type;
	void *parent;
	int rank;
	union {
		struct {
			uint64_t sequence;
			const char *function;
			const void *input;
			void *output;
			size_t elements;
			int root;
			const char *type;
			uint8_t channel_count;
			uint8_t warp_count;
			const char *algorithm;
			const char *protocol;
			void *group;
		} collective;
		struct {
			const char *function;
			void *buffer;
			const char *type;
			size_t elements;
			int peer;
			uint8_t channel_count;
			void *group;
		} transfer;
		struct {
			int pid; /* if it is another process's, so are the context and the parent */
			uint8_t channel;
			int peer;
			int step_count;
			int step_size;
			int is_send;
		} proxy;
		struct {
			int number;
		} step;
		struct {
			uint8_t number;
			uint64_t time;
		} channel;
	};
};

#define PROFILER_EVENT_V4_SIZE offsetof(struct profiler_event, collective.group)

typedef void profiler_logger(int level, unsigned long subjects, const char *file, int line,
			     const char *format, ...);

/** What the symbol ncclProfiler_vN is. Each function returns 0 for success. */
struct profiler {
	const char *name;
	union {
		int (*init_v4)(void **context, int *mask, const char *name, uint64_t hash,
			       int node_count, int size, int rank, profiler_logger *log);
		int (*init)(void **context, uint64_t hash, int *mask, const char *name,
			    int node_count, int size, int rank, profiler_logger *log);
	};
	int (*start)(void *context, void **handle, struct profiler_event *event);
	int (*stop)(void *handle);
	int (*note)(void *handle, int state, void *arguments);
	int (*finalize)(void *context);
};

/** The arguments of init(), whose order depends on the version. */
struct profiler_setup {
	int version;
	int *mask;
	const char *name;
	uint64_t hash;
	int node_count;
	int size;
	int rank;
	profiler_logger *log;
};
