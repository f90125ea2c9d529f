/* SPDX-License-Identifier: MIT */
/* The container that a process is in, as its cgroups say. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CONTAINER_ID_LENGTH 64
#define HOST_ROOT "/proc/1/root" /* the node's files, also from an agent's own container */
#define CONTAINER_LOGS HOST_ROOT "/var/log/containers" /* the kubelet's links, one for each */

/** Return: false if @pid is in no container, or in one that a user's login has made. */
bool container_find(uint32_t pid, char ret[CONTAINER_ID_LENGTH + 1]);

/** True if the process with the folder @proc_fd is in a frozen cgroup. Never blocks. */
bool container_is_frozen(int proc_fd);
