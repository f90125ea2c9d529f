/* SPDX-License-Identifier: MIT */
/* An answer that arrives over several samples, on a descriptor that is never waited for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Start with zeros. */
struct pending_read {
	bool is_open;
	int fd;
	char *text; /* terminated, once pending_read_read() has returned 0 */
	size_t size;
	size_t capacity;
};

/** Drop what @pending held, and take over the non-blocking descriptor @fd. */
void pending_read_open(struct pending_read *pending, int fd);
void pending_read_deinit(struct pending_read *pending);

/**
 * Take in what has arrived. Unless more is to come, the descriptor is closed.
 *
 * Return: 0 at its end, -EAGAIN, -EFBIG past @limit bytes, or another negative errno.
 */
int pending_read_read(struct pending_read *pending, size_t limit);
