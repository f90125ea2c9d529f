/* SPDX-License-Identifier: MIT */
/* bpf/gpu.bpf.c, loaded for one request, with the maps that are read through memory. */
#pragma once

#include "base/error.h"
#include "bpf/gpu.h"
#include "bpf/record.h"
#include "gpu.skel.h"
#include "protocol/gpu_trace.h"

struct programs {
	struct gpu_bpf *bpf;
	struct probed_process *processes; /* PROBED_PROCESSES_MAX of them */
	struct unwind_record *records;	  /* PROBED_RECORDS of them; NULL without stacks */
};

/** Call programs_deinit() either way. */
int programs_init(struct programs *programs, const struct gpu_request *request, struct error *err);
void programs_deinit(struct programs *programs);
