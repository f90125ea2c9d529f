/* SPDX-License-Identifier: MIT */
/* How many bytes each TCP socket of a network has carried, from the kernel's sock_diag. */
#pragma once

#include "node/process/target.h"

#define TCP_SOCKETS_MAX 262144 /* of one network; the bytes of the rest are not counted */

struct tcp_counter {
	uint64_t inode;
	uint64_t sent_bytes; /* that the peer has acknowledged */
	uint64_t received_bytes;
};

/** Start with zeros. */
struct tcp_counters {
	struct tcp_counter *items;
	size_t count;
	size_t capacity;
};

void tcp_counters_deinit(struct tcp_counters *counters);

/**
 * Replace @counters with those of the network of @target. It takes milliseconds, and may block.
 *
 * Return: 0, or an errno as network_socket() gives.
 */
int tcp_counters_read(struct tcp_counters *counters, const struct target *target);

/** Add a copy of @counter. Return: false if there is no room. Sort before the next search. */
bool tcp_counters_add(struct tcp_counters *counters, const struct tcp_counter *counter);

/** Sort by inode, and keep each socket once. */
void tcp_counters_sort(struct tcp_counters *counters);

const struct tcp_counter *tcp_counters_find(const struct tcp_counters *counters, uint64_t inode);
