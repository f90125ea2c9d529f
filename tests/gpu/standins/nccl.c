// SPDX-License-Identifier: MIT
/*
 * A stand-in for libnccl.so.2. As with the real one, a call only launches a kernel, and that kernel
 * ends once every member's device has begun the same collective with the same arguments.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/standins/comm.h"
#include "tests/gpu/standins/profiler.h"
#include "tests/gpu/standins/standin.h"

#define POLL_US 200
#define TEXT(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)
#ifndef STANDIN_VERSION
#define STANDIN_VERSION VERSION_TEXT(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH)
#endif

enum function {
	BROADCAST,
	REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	ALL_REDUCE
};

static struct ncclComm *communicators[COMMUNICATORS_MAX];
struct ncclComm **ncclComms;
int nNcclComms;

const char *ncclGetErrorString(ncclResult_t result)
{
	return result == ncclSuccess ? "no error"
				     : "NCCL version " STANDIN_VERSION "+standin failed";
}

static struct fabric *map_fabric(uint64_t hash)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/fabric-%lx", getenv("TMPDIR") ?: "/tmp", hash);

	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *fabric = fd < 0 || ftruncate(fd, sizeof(struct fabric))
			       ? MAP_FAILED
			       : mmap(NULL, sizeof(struct fabric), PROT_READ | PROT_WRITE,
				      MAP_SHARED, fd, 0);

	if (fd >= 0)
		close(fd);
	return fabric == MAP_FAILED ? NULL : fabric;
}

/* The device is that of LOCAL_RANK: number N is at 0000:1N:00.0. */
ncclResult_t ncclCommInitRank(ncclComm_t *ret, int size, ncclUniqueId id, int rank)
{
	int device = (int)strtol(getenv("LOCAL_RANK") ?: "0", NULL, 10), slot = 0;
	uint64_t hash;

	memcpy(&hash, id.internal, sizeof(hash));
	hash *= UINT64_C(0x9e3779b97f4a7c15);
	while (slot < COMMUNICATORS_MAX && communicators[slot])
		slot++;

	struct fabric *fabric =
		size <= RANKS_MAX && slot < COMMUNICATORS_MAX ? map_fabric(hash) : NULL;

	*ret = fabric ? malloc(sizeof(**ret)) : NULL;
	if (!*ret)
		return ncclSystemError;
	**ret = (struct ncclComm){ .fabric = fabric,
				   .nRanks = size,
				   .rank = rank,
				   .busId = (0x10 + device) << 12,
				   .commHash = hash,
				   .profiled = standin_profiler_open(hash, size, rank) };
	fabric->peers[rank].pid = getpid();
	fabric->peers[rank].device = device;
	communicators[slot] = *ret;
	ncclComms = communicators;
	nNcclComms = COMMUNICATORS_MAX;
	if (!slot)
		ras_start();
	for (fabric->joined++; fabric->joined < (uint32_t)size;)
		standin_sleep_us(POLL_US);
	return ncclSuccess;
}

/* Not part of NCCL: what a failed link does. */
void standin_cut_fabric(ncclComm_t comm);
void standin_cut_fabric(ncclComm_t comm)
{
	uint64_t launched = 0;

	for (int i = 0; i < COUNTED_FUNCTIONS; i++)
		launched += comm->seqNumber[i];
	comm->fabric->cut_at = launched + 1;
	standin_profiler_cut(comm->profiled);
}

/* Nor is this: the rank's data gets through, so that the others finish, but theirs does not. */
void standin_deafen(ncclComm_t comm);
void standin_deafen(ncclComm_t comm)
{
	comm->is_deaf = true;
}

static void run_collective(const uint64_t *parameters)
{
	const struct ncclComm *comm = (const void *)(uintptr_t)parameters[0];
	struct peer *peers = comm->fabric->peers;
	uint64_t number = peers[comm->rank].entered;

	standin_profiler_begin((void *)(uintptr_t)parameters[3]);
	peers[comm->rank].signatures[number % SIGNATURES] = parameters[1];
	peers[comm->rank].entered++;
	for (int rank = 0; rank < comm->nRanks; rank++)
		while (peers[rank].entered <= number || comm->fabric->cut_at == number + 1 ||
		       comm->is_deaf ||
		       peers[rank].signatures[number % SIGNATURES] != parameters[1])
			standin_sleep_us(POLL_US);
	standin_profiler_end((void *)(uintptr_t)parameters[3]);
}

static void run_transfer(const uint64_t *parameters)
{
	const struct ncclComm *comm = (const void *)(uintptr_t)parameters[0];
	struct peer *own = &comm->fabric->peers[comm->rank];
	uint64_t peer = parameters[1];

	standin_profiler_begin((void *)(uintptr_t)parameters[3]);
	if (parameters[2]) {
		own->sent[peer]++;
	} else {
		while (comm->fabric->peers[peer].sent[comm->rank] == own->received[peer])
			standin_sleep_us(POLL_US);
		own->received[peer]++;
	}
	standin_profiler_end((void *)(uintptr_t)parameters[3]);
}

static ncclResult_t launch(struct CUfunc_st *kernel, ncclComm_t comm, uint64_t first,
			   uint64_t second, struct profiled_task *task)
{
	const CUlaunchConfig config = { 4, 1, 1, 640, 1, 1, .hStream = NULL };
	void *parameters[STANDIN_PARAMETERS] = { &comm, &first, &second, &task };

	comm->opCount++;
	return cuLaunchKernelEx(&config, kernel, parameters, NULL) ? ncclUnhandledCudaError
								   : ncclSuccess;
}

static __attribute__((noinline)) ncclResult_t
collective(enum function function, size_t count, ncclDataType_t type, int root, ncclComm_t comm)
{
	static struct CUfunc_st kernel = {
		"_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE", run_collective
	};
	static const char *const names[] = { "Broadcast", "Reduce", "AllGather", "ReduceScatter",
					     "AllReduce" };

	comm->fabric->peers[comm->rank].launched[function] = ++comm->seqNumber[function];
	return launch(&kernel, comm, count << 24 | root << 16 | type << 8 | function, 0,
		      standin_profiler_enqueue(comm->profiled, names[function], count, -1));
}

static __attribute__((noinline)) ncclResult_t transfer(bool is_send, int peer, ncclComm_t comm)
{
	static struct CUfunc_st kernel = {
		"_Z22ncclDevKernel_SendRecv24ncclDevKernelArgsStorageILm4096EE", run_transfer
	};

	return launch(&kernel, comm, peer, is_send,
		      standin_profiler_enqueue(comm->profiled, is_send ? "Send" : "Recv", 1, peer));
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
			   ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream)
{
	return collective(ALL_REDUCE, count, type, 0, comm);
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
			ncclRedOp_t operation, int root, ncclComm_t comm, cudaStream_t stream)
{
	return collective(REDUCE, count, type, root, comm);
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
			   int root, ncclComm_t comm, cudaStream_t stream)
{
	return collective(BROADCAST, count, type, root, comm);
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
			   ncclComm_t comm, cudaStream_t stream)
{
	return collective(ALL_GATHER, count, type, 0, comm);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
		      ncclComm_t comm, cudaStream_t stream)
{
	return transfer(true, peer, comm);
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
		      cudaStream_t stream)
{
	return transfer(false, peer, comm);
}
