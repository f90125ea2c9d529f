/* SPDX-License-Identifier: MIT */
/* The errors that NVIDIA's driver has written to the kernel log. */
#pragma once

#include "node/evidence/evidence.h"
#include "node/gpu/past_ranks.h"

#define XIDS_KEPT 256
#define XID_TEXT_MAX 200

struct logged_xid {
	uint64_t slot;	 /* see devices.h */
	int64_t boot_ns; /* since the host started */
	uint32_t code;
	uint32_t pid; /* 0 if it names none */
	char text[XID_TEXT_MAX];
};

/** Start with zeros. */
struct xids {
	bool is_open;
	int fd;
	int64_t boot_wall_ns; /* fixed, so that the same error is always given the same time */
	struct logged_xid items[XIDS_KEPT]; /* oldest first, without repeats */
	size_t count;
};

void xids_deinit(struct xids *xids);

/** Read what is new in /dev/kmsg. Never blocks. Return: 0, or why it cannot be opened. */
int xids_poll(struct xids *xids);

/** Take note of @record, a line of /dev/kmsg, if it is an Xid error. */
void xids_add_record(struct xids *xids, const char *record);

/** Give @device its errors since @start_ns after boot, when the process of @sample started. */
void xids_describe(const struct xids *xids, int64_t start_ns, const struct sample *sample,
		   struct arena *arena, struct gpu_device *device);

/**
 * The errors of all GPUs since the job of @search started. A user who may not see every process
 * gets none from a host on which that job was never seen.
 */
void xids_describe_host(const struct xids *xids, const struct past_ranks *past,
			const struct evidence_search *search, struct arena *arena,
			struct host_gpus *ret);
