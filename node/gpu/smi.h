/* SPDX-License-Identifier: MIT */
/*
 * What the driver says about the host's GPUs. A failed GPU can keep any caller of the driver
 * waiting for ever, so nvidia-smi is asked, and no call here waits for it.
 */
#pragma once

#include "base/child.h"
#include "base/clock.h"
#include "base/pending_read.h"
#include "protocol/gpu.h"

#define SMI_SILENT_NS (4 * NS_PER_S)

enum smi_question {
	SMI_DEVICES,
	SMI_PROCESSES,
	SMI_QUESTION_COUNT
};

/** Start with zeros. */
struct smi {
	struct smi_child {
		struct child process;
		struct pending_read output;
		int64_t asked_ns;  /* monotonic */
		int64_t answer_ns; /* when the latest answer was asked for */
	} children[SMI_QUESTION_COUNT];
	char *answers[SMI_QUESTION_COUNT]; /* the latest, unless it is stale; or NULL */
	int failure;			   /* of starting it */
};

void smi_deinit(struct smi *smi);

/** Collect answers, and if @may_ask, renew old ones. A child that never ends gets no successor. */
void smi_poll(struct smi *smi, bool may_ask);

enum driver_status smi_status(const struct smi *smi);

/** Add to @state the device that NVML numbers @index, if the driver has listed it. */
void smi_add_by_index(const struct smi *smi, uint32_t index, struct arena *arena,
		      struct gpu_state *state);

/** Add the devices on which the driver sees the process @pid. */
void smi_add_by_process(const struct smi *smi, uint32_t pid, struct arena *arena,
			struct gpu_state *state);

/** Fill in what the driver has said of @device. Return: false if it has not named it. */
bool smi_describe(const struct smi *smi, struct arena *arena, struct gpu_device *device);
