/* SPDX-License-Identifier: MIT */
/*
 * What a Python process's own memory says about its place in a job: its process group, or the one
 * that it is about to join. Unlike variables and titles, this is so under any launcher.
 *
 * It reads the rank, the size and the store's address from PyTorch's default group, a call to
 * init_process_group() that has not returned, jax.distributed, or a vLLM worker that is starting.
 */
#pragma once

#include "base/arena.h"
#include "node/process/loader.h"

enum membership_stage {
	MEMBERSHIP_NONE,
	MEMBERSHIP_PLANNED, /* a library has started it as a worker, and says of which group */
	MEMBERSHIP_JOINING,
	MEMBERSHIP_FORMED,
};

struct membership {
	enum membership_stage stage;
	const char *library; /* "torch", "jax", or the one that started it as its worker; or NULL */
	const char *address; /* of the group's store: "HOST:PORT" or a file's path; or NULL */
	uint32_t rank;
	uint32_t size;

	/* A worker of Python's multiprocessing. */
	uint64_t task;	/* a hash of what it was told to run; 0 if it is no such worker */
	uint32_t index; /* it counts the workers that its parent has made */

	/* A launcher that waits for those of other nodes. Its rank and size count nodes. */
	bool is_launcher;
	const char *run_id;    /* or NULL */
	uint32_t joined_count; /* 0 if it does not know */
};

/**
 * Read the process of @loader, which is not paused. May block for ever.
 *
 * @default_address is where PyTorch's "env://" leads, or NULL. Text is allocated in @arena.
 */
void membership_read(struct loader *loader, const char *default_address, struct arena *arena,
		     struct membership *ret);
