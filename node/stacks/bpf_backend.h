/* SPDX-License-Identifier: MIT */
/* Reading stacks with bpf/stacks.bpf.c: a task iterator, or a perf sample of a running thread. */
#pragma once

#include "node/stacks/trace.h"

struct bpf_backend;
struct unwind_record;

/** Load the programs and try them on this thread. On failure, @err says what the host lacks. */
int bpf_backend_create(struct error *err, struct bpf_backend **ret);
void bpf_backend_destroy(struct bpf_backend *backend);
DEFINE_CLEANUP(struct bpf_backend, bpf_backend_destroy)

/** Return: 0, -ESRCH if the thread has gone, or another negative errno. */
int bpf_backend_read(struct bpf_backend *backend, const struct trace_order *order,
		     struct trace *ret);

/** Each program, with the number of instructions that the verifier followed in it. */
const char *bpf_backend_describe(const struct bpf_backend *backend, struct arena *arena);

/** Why running threads cannot be sampled, if that has been tried; or 0. */
int bpf_backend_perf_failure(const struct bpf_backend *backend);

/* For other programs that include bpf/unwind.h. */

/** Say in @err why loading the BPF @what has failed with @code. Return: @code. */
int bpf_backend_explain(struct error *err, int code, const char *what);

/**
 * Turn @record into @trace, without kernel frames, and add the rules that it lacked to @rules_fd.
 *
 * Return: true if the trace is right only if the thread has not run since.
 */
bool bpf_backend_finish(const struct unwind_record *record, int rules_fd, struct space *space,
			bool was_running, struct trace *trace);
