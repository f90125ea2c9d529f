/* SPDX-License-Identifier: MIT */
/*
 * Whether a blocked thread waits for requests: it accepts on a listening socket, or polls a set
 * that has one.
 *
 * Communication libraries listen too, for their own peers. So only the main thread and Python's
 * threads count, and only if no such library is on their stack.
 */
#pragma once

#include "node/waits/call.h"
#include "node/waits/socket.h"

#define POLLED_MAX 4096 /* descriptors looked at in one set; a later listener is missed */

/** May block. @listeners is kept between calls. */
bool requests_awaited(const struct evidence_context *context, const struct thread *thread,
		      const struct call *call, struct listening_sockets *listeners);
