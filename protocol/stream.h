/* SPDX-License-Identifier: MIT */
/* Bytes to and from another process, over pipes or a socket, with a bound in each direction. */
#pragma once

#include "base/loop.h"

#define STREAM_BUFFERED_MAX (96 << 20)

struct stream;

struct stream_events {
	/* Return: how many of the bytes were used. The rest are offered again, with more. */
	size_t (*received)(void *context, const char *bytes, size_t size);
	/* Nothing more will be received. */
	void (*ended)(void *context);
};

/**
 * Take over the descriptors, even on failure. They may be the same, and @write_fd may be -1.
 *
 * Return: 0, -ENOMEM, or -EBADF for a file, which an event loop cannot wait for.
 */
int stream_create(uv_loop_t *loop, int read_fd, int write_fd, const struct stream_events *events,
		  void *context, struct stream **ret);

/** No event follows. May be called from an event. Accepts NULL. */
void stream_close(struct stream *stream);

/** Queue a copy. Return: 0, -EAGAIN if the queue is full, or -EPIPE. */
int stream_write(struct stream *stream, const void *bytes, size_t size);
