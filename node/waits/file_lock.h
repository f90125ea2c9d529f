/* SPDX-License-Identifier: MIT */
/* Who holds the file lock (flock, POSIX or open file description) that a process waits for. */
#pragma once

#include "node/waits/descriptors.h"

/** Return: the holder's process ID, or 0 if it is on another host or cannot be told. */
uint32_t file_lock_holder(const struct evidence_context *context,
			  const struct descriptor *descriptor);
