/* SPDX-License-Identifier: MIT */
/*
 * Asking RAS for the communicators of a process whose NCCL has no DWARF.
 *
 * One answer covers the whole job, so a worker keeps the latest for all its ranks. It connects only
 * to the loopback address, and only if every socket that listens on the port is the job's own.
 */
#pragma once

#include "base/pending_read.h"
#include "node/evidence/evidence.h"
#include "node/gpu/nccl/communicators.h"
#include "node/gpu/nccl/ras_report.h"

/* The first release that answers in JSON. A question is reported to crash 2.26.5 and 2.27.7. */
#define RAS_VERSION_MIN NCCL_VERSION(2, 28, 7)
#define RAS_SERVICES_MAX 8 /* jobs, or pods of one job, on a host; no more are asked */

/** Start with zeros. */
struct ras {
	struct ras_service {
		uint64_t key; /* of the user, the network namespace and the port */
		struct pending_read pending;
		int64_t asked_ns; /* monotonic */
		struct error failure;
		struct arena arena;
		struct ras_report report;
		int64_t report_ns; /* when it was asked for */
	} services[RAS_SERVICES_MAX];
};

/** What is kept for each process. Start with zeros. */
struct ras_memo {
	uint32_t device; /* as NVML numbers them */
	bool has_device;
	uint16_t port;
};

void ras_deinit(struct ras *ras);

/**
 * Add the target's communicators to @state, as the latest answer has them. Never waits for one.
 *
 * Return: 0, or why RAS cannot be asked.
 */
int ras_poll(struct ras *ras, const struct evidence_context *context, struct ras_memo *memo,
	     struct error *err, struct gpu_state *state);
