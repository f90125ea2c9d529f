/* SPDX-License-Identifier: MIT */
/* What only the kernel's own header has of TCP. That cannot be included beside libuv's. */
#pragma once

#include <stdint.h>

/** How many bytes have ever arrived at @fd, whoever has read them; 0 if it is no TCP socket. */
uint64_t tcp_count_received(int fd);
