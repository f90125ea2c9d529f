/* SPDX-License-Identifier: MIT */
/*
 * Attaching a BPF program to places in one file of one process.
 *
 * There is no way to ask for the kernel's return probes. They replace a return address, which
 * breaks exceptions, the cancelling of threads, backtrace() and switched stacks.
 */
#pragma once

#include <bpf/libbpf.h>

#include "node/process/target.h"

#define UPROBE_PLACES_MAX 256

/** Offsets in the file. */
struct uprobe_places {
	uint64_t offsets[UPROBE_PLACES_MAX];
	uint64_t semaphores[UPROBE_PLACES_MAX]; /* or 0 */
	uint64_t cookies[UPROBE_PLACES_MAX];
	uint32_t count;
};

/** The probes of one process. Start with zeros. */
struct uprobes {
	struct uprobe_link *links;
	size_t count;
	size_t capacity;
};

/**
 * Have @program, which is not loaded yet, use one link for many places, if the kernel can. Each
 * link of the older kind takes it tens of milliseconds to remove.
 */
void uprobes_prefer_multi(struct bpf_program *program);

/** Attach @program to @places in the file @fd. */
int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program, uint32_t pid, int fd,
		   const struct uprobe_places *places);
void uprobes_deinit(struct uprobes *uprobes);
