// SPDX-License-Identifier: MIT
/*
 * Calls every probed function as NVIDIA's headers declare it, and holds the layouts that BPF reads
 * against those headers. With no GPU the real libraries refuse each call, but only once it is made.
 */
#include <cuda.h>
#include <cupti.h>
#include <nccl.h>
#include <stddef.h>

#include "bpf/gpu.h"

#define SAME_PLACE(theirs, member, ours, own)                                                    \
	_Static_assert(offsetof(theirs, member) == offsetof(struct ours, own) &&                 \
			       sizeof(((theirs *)0)->member) == sizeof(((struct ours *)0)->own), \
		       #theirs "." #member)
#define CHECK_RECORD(type)                                          \
	SAME_PLACE(type, kind, cupti_kernel, kind);                 \
	SAME_PLACE(type, start, cupti_kernel, start);               \
	SAME_PLACE(type, end, cupti_kernel, end);                   \
	SAME_PLACE(type, streamId, cupti_kernel, stream);           \
	SAME_PLACE(type, gridX, cupti_kernel, geometry.grid[0]);    \
	SAME_PLACE(type, blockZ, cupti_kernel, geometry.block[2]);  \
	SAME_PLACE(type, correlationId, cupti_kernel, correlation); \
	SAME_PLACE(type, name, cupti_kernel, name)

CHECK_RECORD(CUpti_ActivityKernel5);
CHECK_RECORD(CUpti_ActivityKernel6);
CHECK_RECORD(CUpti_ActivityKernel7);
CHECK_RECORD(CUpti_ActivityKernel8);
CHECK_RECORD(CUpti_ActivityKernel9);
CHECK_RECORD(CUpti_ActivityKernel10);
CHECK_RECORD(CUpti_ActivityKernel11);
SAME_PLACE(CUlaunchConfig, gridDimX, geometry, grid[0]);
SAME_PLACE(CUlaunchConfig, blockDimZ, geometry, block[2]);
_Static_assert(CUPTI_KIND_KERNEL == CUPTI_ACTIVITY_KIND_KERNEL &&
		       CUPTI_KIND_CONCURRENT_KERNEL == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	       "kinds of record");
_Static_assert(ncclInProgress == 7, "which is no error");

#define ELEMENTS 1234
#define BYTES 5678
#define PEER 3
#define GEOMETRY 2, 3, 4, 5, 6, 7

void call_nccl(void);
void call_driver(void);

void call_nccl(void)
{
	ncclAllReduce(NULL, NULL, ELEMENTS, ncclFloat32, ncclSum, NULL, NULL);
	ncclAllReduceConfig(NULL, NULL, ELEMENTS, ncclFloat8e5m2, ncclSum, NULL, NULL, NULL);
	ncclReduceScatter(NULL, NULL, ELEMENTS, ncclBfloat16, ncclSum, NULL, NULL);
	ncclAllGather(NULL, NULL, ELEMENTS, ncclFloat16, NULL, NULL);
	ncclBcast(NULL, ELEMENTS, ncclInt64, PEER, NULL, NULL);
	ncclReduce(NULL, NULL, ELEMENTS, ncclFloat64, ncclMax, PEER, NULL, NULL);
	ncclAlltoAll(NULL, NULL, ELEMENTS, ncclInt32, NULL, NULL);
	ncclGather(NULL, NULL, ELEMENTS, ncclUint8, PEER, NULL, NULL);
	ncclScatter(NULL, NULL, ELEMENTS, ncclInt8, PEER, NULL, NULL);
	ncclGroupStart();
	ncclSend(NULL, ELEMENTS, ncclFloat8e4m3, PEER, NULL, NULL);
	ncclRecv(NULL, ELEMENTS, ncclUint64, PEER, NULL, NULL);
	ncclGroupEnd();
}

void call_driver(void)
{
	const CUlaunchConfig config = { GEOMETRY, .hStream = NULL };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;
	void *host;

	cuStreamSynchronize(NULL);
	cuEventSynchronize(NULL);
	cuCtxSynchronize();
	cuGraphLaunch(NULL, NULL);
	cuMemAlloc(&address, BYTES);
	cuMemAllocAsync(&address, BYTES, NULL);
	cuMemCreate(&handle, BYTES, NULL, 0);
	cuMemHostAlloc(&host, BYTES, 0);
	cuMemFree(0);
	cuMemFreeAsync(0, NULL);
	cuMemcpy(0, 0, BYTES);
	cuMemcpyAsync(0, 0, BYTES, NULL);
	cuMemcpyDtoH(NULL, 0, BYTES);
	cuMemcpyDtoHAsync(NULL, 0, BYTES, NULL);
	cuMemcpyHtoD(0, NULL, BYTES);
	cuMemcpyHtoDAsync(0, NULL, BYTES, NULL);
	cuMemcpyDtoD(0, 0, BYTES);
	cuMemcpyDtoDAsync(0, 0, BYTES, NULL);
	cuLaunchKernel(NULL, GEOMETRY, 0, NULL, NULL, NULL);
	cuLaunchCooperativeKernel(NULL, GEOMETRY, 0, NULL, NULL);
	cuLaunchKernelEx(&config, NULL, NULL, NULL);
}
