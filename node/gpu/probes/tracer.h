/* SPDX-License-Identifier: MIT */
/*
 * The probes of one request on the processes of one user, and the reader of their events.
 *
 * Everything here but tracer_wait_fd() reads those processes, and may block for ever.
 */
#pragma once

#include "protocol/dictionary.h"
#include "protocol/sample.h"

struct tracer;

/** A process to report on, and to begin probing if it is new. */
struct tracer_visit {
	uint32_t pid;
	uint64_t start_ticks; /* or 0, as for target_create() */
	uint32_t *tids;	      /* in the order of a sample's threads */
	uint32_t tid_count;
	bool is_last;
	bool only_reads; /* begin nothing, and renew no lease */
};

int tracer_create(const struct gpu_request *request, struct error *err, struct tracer **ret);
void tracer_destroy(struct tracer *tracer);
DEFINE_CLEANUP(struct tracer, tracer_destroy)

/** A descriptor that becomes readable when a stack waits for its names. */
int tracer_wait_fd(const struct tracer *tracer);

/** How often tracer_drain() has to be called, since events wake nobody. */
int tracer_drain_interval_ms(const struct tracer *tracer);

/** Take in the events, and end the leases that are over. Return: how many processes are left. */
uint32_t tracer_drain(struct tracer *tracer);

/** Set the gpu_trace of @sample to what has happened since the last visit, and add any gaps. */
void tracer_visit(struct tracer *tracer, const struct tracer_visit *visit, struct arena *arena,
		  struct sample *sample);

/** Has every stack that a trace has named; NULL if the request is for none. */
const struct dictionary *tracer_dictionary(const struct tracer *tracer);
