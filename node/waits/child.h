/* SPDX-License-Identifier: MIT */
/* Which child a process waits for. Nothing here blocks. */
#pragma once

#include "node/evidence/evidence.h"
#include "node/waits/descriptors.h"

/** The parent of the process @pid, or 0. */
uint32_t child_parent(uint32_t pid);

/**
 * The target's child that it knows as @inner_pid, or its only child if that is 0 or less.
 *
 * Return: the child's ID as the agent sees it, or 0.
 */
uint32_t child_find(const struct evidence_context *context, int inner_pid);

/** The process that @descriptor stands for, if it is a pidfd; or 0. */
uint32_t child_of_descriptor(const struct descriptor *descriptor);
