/* SPDX-License-Identifier: MIT */
/*
 * Probes on the functions that PyTorch calls only when a collective has timed out or failed.
 *
 * They cost nothing until then, and go with the agent, however it ends. A watchdog that is stuck
 * fires one only minutes later, as the heartbeat monitor ends the process. One that ends on a CUDA
 * error fires none. So each rank's standard error is always read for those.
 */
#pragma once

#include "node/gpu/probes/uprobes.h"
#include "node/symbols/module.h"
#include "protocol/watchdog_line.h"

struct timeout_probes;

/** The probes in one process. Start with zeros. */
struct timeout_probe_set {
	struct uprobes uprobes;
	uint32_t attached; /* a bit for each function */
};

typedef void (*timeout_probes_callback)(void *context, uint32_t pid, enum watchdog_death death);

/** Load the BPF program, for the life of the process. Return: 0, or an errno if that is refused. */
int timeout_probes_create(timeout_probes_callback callback, void *context,
			  struct timeout_probes **ret);

/** Becomes readable when a probe has been passed. */
int timeout_probes_fd(const struct timeout_probes *probes);

/** Call the callback for each time that one has. */
void timeout_probes_collect(struct timeout_probes *probes);

/**
 * Add to @set each probe that @target's libraries have a function for. May block for ever.
 *
 * Return: true if every library of PyTorch's that it has loaded now has a probe for timeouts.
 */
bool timeout_probes_attach(struct timeout_probes *probes, struct module_cache *modules,
			   struct target *target, struct timeout_probe_set *set);

/** Empty @set. Removing a probe is slow, so that is left to timeout_probes_remove_retired(). */
void timeout_probes_retire(struct timeout_probes *probes, struct timeout_probe_set *set);

/** Remove one process's retired probes. Return: false if there were none. */
bool timeout_probes_remove_retired(struct timeout_probes *probes);
