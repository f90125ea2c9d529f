/* SPDX-License-Identifier: MIT */
/*
 * Messages on standard streams, as short lines of text that each carry their agent's tag.
 *
 * That gets them through what lies between a login node and a job: srun copies its input to every
 * task and mixes their output line by line, and a login shell prints banners. A line that is not
 * ours, or is damaged, is skipped. A message that is too large arrives as failure_too_large.
 *
 * The agent speaks first. A line is "hdx<" towards the hub or "hdx>" towards an agent, and then, in
 * Z85: the tag (4 bytes), the size of the piece (2 bytes, at most 720), whether it is the first of
 * its message and whether the last (1 byte each), and the piece, padded to a multiple of 4 bytes.
 * So lines stay under 1,024 bytes, which srun does not split.
 */
#pragma once

#include "base/loop.h"

#define STDIO_FRAMING_TAGS_MAX (1 << 15)

struct stdio_framing;

struct stdio_framing_events {
	void (*message)(void *context, uint32_t tag, const void *bytes, size_t size);
	void (*ended)(void *context);
};

/**
 * Take over the descriptors. An agent gives its own tag, which is not 0, and hears nothing that is
 * meant for others; a hub gives 0.
 *
 * Return: as stream_create().
 */
int stdio_framing_create(uv_loop_t *loop, int read_fd, int write_fd, uint32_t own_tag,
			 const struct stdio_framing_events *events, void *context,
			 struct stdio_framing **ret);

/** Not to be called from the `message` event. Accepts NULL. */
void stdio_framing_close(struct stdio_framing *framing);

/** Return: as stream_write(). */
int stdio_framing_send(struct stdio_framing *framing, uint32_t tag, const void *bytes, size_t size);
