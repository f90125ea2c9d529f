/* SPDX-License-Identifier: MIT */
/* Waiting for the end of a process that is not our child, on any kernel. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Return: a descriptor that stands for @pid and for no later process, or a negative errno. */
int process_end_open(uint32_t pid);

/** True if the process has ended, or does within @wait_ms. With a negative @fd, this only waits. */
bool process_ends_within(int fd, int wait_ms);
