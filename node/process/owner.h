/* SPDX-License-Identifier: MIT */
/* Whose a process is, for a root agent that reads it on a user's behalf. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/**
 * False if the kernel would refuse the user @uid the memory of the process at @proc_fd, its folder
 * in /proc. True for one that is gone. Never blocks.
 */
bool process_belongs_to(int proc_fd, uint32_t uid);
