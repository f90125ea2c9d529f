// SPDX-License-Identifier: MIT
#include "base/tcp.h"

#include <linux/tcp.h>
#include <netinet/in.h>

uint64_t tcp_count_received(int fd)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info.tcpi_bytes_received;
}
