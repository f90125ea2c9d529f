// SPDX-License-Identifier: MIT
/* The stand-in's RAS. Like the real one, any rank answers for all, on a port that they share. */
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/gpu/standins/comm.h"

static int listener;

static void write_rank(int fd, const struct peer *peer, int rank)
{
	const uint64_t *counts = peer->launched;

	dprintf(fd,
		"%s{\"rank\": %d, \"host\": \"127.0.0.1\", \"pid\": %d, \"nvml_dev\": %d,\n"
		"\"status\": {\"async_error\": 0}, \"collective_counts\": {\"Broadcast\": %lu, "
		"\"Reduce\": %lu, \"AllGather\": %lu, \"ReduceScatter\": %lu, \"AllReduce\": %lu}}",
		rank ? "," : "", rank, peer->pid, peer->device, counts[0], counts[1], counts[2],
		counts[3], counts[4]);
}

/* It knows only the communicators that this rank is in, where the real one asks its peers too. */
static void write_report(int fd)
{
	dprintf(fd, "{\"communicators\": [");
	for (int i = 0; i < nNcclComms && ncclComms[i]; i++) {
		const struct ncclComm *comm = ncclComms[i];

		dprintf(fd, "%s{\"hash\": \"0x%lx\", \"size\": %d, \"ranks\": [", i ? "," : "",
			comm->commHash, comm->nRanks);
		for (int rank = 0; rank < comm->nRanks; rank++)
			write_rank(fd, &comm->fabric->peers[rank], rank);
		dprintf(fd, "]}");
	}
	dprintf(fd, "]}\n");
}

static void *serve(void *unused)
{
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
		FILE *client = fdopen(fd, "r");
		char line[256];

		fprintf(stderr, "RAS was asked\n");
		while (client && fgets(line, sizeof(line), client) && strcmp(line, "STATUS\n") != 0)
			dprintf(fd, "%s\n", strstr(line, "PROTOCOL") ? "SERVER PROTOCOL 2" : "OK");
		write_report(fd);
		if (client)
			fclose(client);
	}
	return unused;
}

void ras_start(void)
{
	const char *port = strrchr(getenv("NCCL_RAS_ADDR") ?: "", ':');
	pthread_t thread;

	if (!port)
		return;

	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(strtol(port + 1, NULL, 10)),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };

	listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 16) ||
	    pthread_create(&thread, NULL, serve, NULL))
		abort();
}
