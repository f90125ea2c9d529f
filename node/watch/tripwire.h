/* SPDX-License-Identifier: MIT */
/* Probes on the functions that PyTorch calls only when a collective has timed out or failed. */
#pragma once

#include "node/symbols/module.h"

#define TRIPWIRES_MAX 5 /* in one process */

struct tripwires;

/** The probes in one process. Start with zeros. */
struct tripwire_set {
	struct bpf_link *links[TRIPWIRES_MAX];
};

typedef void (*tripwire_callback)(void *context, uint32_t pid);

/** Load the BPF program. Return: 0, or a negative errno where that is not allowed. */
int tripwires_create(tripwire_callback callback, void *context, struct tripwires **ret);
void tripwires_destroy(struct tripwires *tripwires);

/** Becomes readable when a probe has been passed. */
int tripwires_fd(const struct tripwires *tripwires);

/** Call the callback for each time that one has. */
void tripwires_collect(struct tripwires *tripwires);

/**
 * Add to @set each probe that @target's libraries have a function for. May block for ever.
 *
 * Return: true if every library of PyTorch's that it has loaded now has a probe.
 */
bool tripwires_lay(struct tripwires *tripwires, struct module_cache *modules, struct target *target,
		   struct tripwire_set *set);

/** Empty @set. Removing a probe is slow, so that is left to tripwires_sweep(). */
void tripwires_retire(struct tripwires *tripwires, struct tripwire_set *set);

/** Remove one retired probe. Return: false if there was none. */
bool tripwires_sweep(struct tripwires *tripwires);
