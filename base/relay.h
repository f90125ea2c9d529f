/* SPDX-License-Identifier: MIT */
/*
 * Standard output and error that cannot block a service.
 *
 * They may lead to a pipe that nobody reads, or to the mount that has hung the job. There even
 * closing them blocks, so no hook could be started. So only a child process keeps them, and passes
 * on what we write to pipes that take their place.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define RELAY_BYTES (1 << 20) /* that can wait in each pipe */

/** Call this while the process has one thread. At exit(), what is left gets RELAY_WAIT_MS. */
int relay_start(struct error *err);

/** True unless so much waits on @fd that it may be stuck. Always true with no relay. */
bool relay_has_room(int fd);

/** Write to standard output or error. With a relay, this waits up to @wait_ms for room. */
bool relay_write(int fd, const void *bytes, size_t size, int wait_ms);
