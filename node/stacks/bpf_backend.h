/* SPDX-License-Identifier: MIT */
/* Reading stacks with bpf/stacks.bpf.c: a task iterator, or a perf sample of a running thread. */
#pragma once

#include "node/stacks/trace.h"

struct bpf_backend;

/**
 * Begin to load the programs, on a thread of their own. Unless @expects_running, the one for
 * running threads is loaded only when one is met. Return: NULL if memory is short.
 */
struct bpf_backend *bpf_backend_create(bool expects_running);
void bpf_backend_destroy(struct bpf_backend *backend);
DEFINE_CLEANUP(struct bpf_backend, bpf_backend_destroy)

bool bpf_backend_is_loading(const struct bpf_backend *backend);

/** Wait for the programs, and try them. On failure, @err says what the host lacks. Accepts NULL. */
int bpf_backend_start(struct bpf_backend *backend, struct error *err);

/** Return: 0, -ESRCH if the thread has gone, or another negative errno. */
int bpf_backend_read(struct bpf_backend *backend, const struct trace_order *order,
		     struct trace *ret);

/** Each program, with the number of instructions that the verifier followed in it. */
const char *bpf_backend_describe(const struct bpf_backend *backend, struct arena *arena);

/** Why running threads cannot be sampled, if that has been tried; or 0. */
int bpf_backend_perf_failure(const struct bpf_backend *backend);
