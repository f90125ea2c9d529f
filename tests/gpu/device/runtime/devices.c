// SPDX-License-Identifier: MIT
/* Each thread's device and last error, the devices' properties, and their memory. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tests/gpu/device/runtime/runtime.h"

#define MEMORY_BYTES (UINT64_C(80) << 30)
#define HIGHEST_PRIORITY (-5)

static _Thread_local int device;
static _Thread_local cudaError_t last_error;

CUresult runtime_enter(void)
{
	CUcontext context;

	return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, device) ?: cuCtxSetCurrent(context);
}

cudaError_t runtime_leave(CUresult result)
{
	if (result && result != CUDA_ERROR_NOT_READY)
		last_error = (cudaError_t)result;
	return (cudaError_t)result;
}

cudaError_t cudaGetLastError(void)
{
	cudaError_t error = last_error;

	last_error = cudaSuccess;
	return error;
}

cudaError_t cudaPeekAtLastError(void)
{
	return last_error;
}

const char *cudaGetErrorString(cudaError_t error)
{
	static _Thread_local char text[64];

	snprintf(text, sizeof(text), "error %d of the simulated device", error);
	return error ? text : "no error";
}

const char *cudaGetErrorName(cudaError_t error)
{
	return error ? "cudaErrorSimulated" : "cudaSuccess";
}

cudaError_t cudaDriverGetVersion(int *ret)
{
	return runtime_leave(cuDriverGetVersion(ret));
}

cudaError_t cudaRuntimeGetVersion(int *ret)
{
	*ret = CUDART_VERSION;
	return cudaSuccess;
}

static CUresult not_supported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

/* PyTorch asks for all that it might ever call, and fails if one is missing. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **ret, unsigned int version,
					     unsigned long long flags,
					     enum cudaDriverEntryPointQueryResult *ret_status)
{
	*ret = dlsym(RTLD_DEFAULT, name) ?: (void *)not_supported;
	if (ret_status)
		*ret_status = cudaDriverEntryPointSuccess;
	return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *ret)
{
	return runtime_leave(cuInit(0) ?: cuDeviceGetCount(ret));
}

cudaError_t cudaGetDevice(int *ret)
{
	*ret = device;
	return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal)
{
	CUdevice chosen = 0;
	CUresult result = cuInit(0) ?: cuDeviceGet(&chosen, ordinal);

	if (!result)
		device = chosen;
	return call_driver(result);
}

cudaError_t cudaDeviceGetAttribute(int *ret, enum cudaDeviceAttr attribute, int ordinal)
{
	return runtime_leave(
		cuInit(0) ?: cuDeviceGetAttribute(ret, (CUdevice_attribute)attribute, ordinal));
}

static int attribute_of(int ordinal, CUdevice_attribute attribute)
{
	int value = 0;

	cudaDeviceGetAttribute(&value, (enum cudaDeviceAttr)attribute, ordinal);
	return value;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *ret, int ordinal)
{
#define ATTRIBUTE(name) attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_##name)
	*ret = (struct cudaDeviceProp){
		.name = "Simulated GPU",
		.uuid.bytes = { 0x5c, (char)0xa1, (char)0xab,
				0x1e, [15] = (char)(ATTRIBUTE(PCI_BUS_ID) - SIM_FIRST_BUS) },
		.major = ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR),
		.totalGlobalMem = MEMORY_BYTES,
		.multiProcessorCount = ATTRIBUTE(MULTIPROCESSOR_COUNT),
		.warpSize = ATTRIBUTE(WARP_SIZE),
		.maxThreadsPerBlock = ATTRIBUTE(MAX_THREADS_PER_BLOCK),
		.maxThreadsPerMultiProcessor = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR),
		.maxBlocksPerMultiProcessor = 32,
		.maxThreadsDim = { 1024, 1024, 64 },
		.maxGridSize = { ATTRIBUTE(MAX_GRID_DIM_X), 65535, 65535 },
		.sharedMemPerBlock = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK),
		.sharedMemPerBlockOptin = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
		.sharedMemPerMultiprocessor = 164 << 10,
		.regsPerBlock = 65536,
		.regsPerMultiprocessor = 65536,
		.l2CacheSize = 40 << 20,
		.unifiedAddressing = ATTRIBUTE(UNIFIED_ADDRESSING),
		.pciBusID = ATTRIBUTE(PCI_BUS_ID),
	};
	return cudaSuccess;
#undef ATTRIBUTE
}

cudaError_t cudaDeviceGetPCIBusId(char *ret, int size, int ordinal)
{
	snprintf(ret, size, "0000:%02X:00.0",
		 attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
	return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int *ret, const char *id)
{
	const char *colon = strchr(id, ':');
	int count = 0;

	cudaGetDeviceCount(&count);
	for (*ret = 0; colon && *ret < count; ++*ret)
		if (attribute_of(*ret, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) ==
		    strtol(colon + 1, NULL, 16))
			return cudaSuccess;
	return runtime_leave(CUDA_ERROR_INVALID_DEVICE);
}

cudaError_t cudaDeviceCanAccessPeer(int *ret, int ordinal, int peer)
{
	*ret = false;
	return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *ret_lowest, int *ret_highest)
{
	if (ret_lowest)
		*ret_lowest = 0;
	if (ret_highest)
		*ret_highest = HIGHEST_PRIORITY;
	return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *ret_free, size_t *ret_total)
{
	*ret_free = *ret_total = MEMORY_BYTES;
	return cudaSuccess;
}

cudaError_t cudaMalloc(void **ret, size_t size)
{
	CUdeviceptr address = 0;
	cudaError_t error = call_driver(cuMemAlloc(&address, size));

	*ret = (void *)(uintptr_t)address;
	return error;
}

cudaError_t cudaFree(void *start)
{
	return call_driver(cuMemFree((uintptr_t)start));
}

cudaError_t cudaHostAlloc(void **ret, size_t size, unsigned int flags)
{
	return call_driver(cuMemHostAlloc(ret, size, flags));
}

cudaError_t cudaMallocHost(void **ret, size_t size)
{
	return call_driver(cuMemHostAlloc(ret, size, 0));
}

cudaError_t cudaFreeHost(void *start)
{
	return call_driver(cuMemFreeHost(start));
}

cudaError_t cudaHostRegister(void *start, size_t size, unsigned int flags)
{
	return call_driver(cuMemHostRegister(start, size, flags));
}

cudaError_t cudaHostUnregister(void *start)
{
	return call_driver(cuMemHostUnregister(start));
}

cudaError_t cudaHostGetDevicePointer(void **ret, void *address, unsigned int flags)
{
	*ret = address;
	return cudaSuccess;
}

/* NCCL makes a pool for each communicator. Nothing can be allocated from one. */
cudaError_t cudaMemPoolCreate(cudaMemPool_t *ret, const struct cudaMemPoolProps *properties)
{
	static char pool;

	*ret = (cudaMemPool_t)&pool;
	return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value)
{
	return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool)
{
	return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *ret, const void *address)
{
	unsigned int type;

	if (cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)address))
		type = cudaMemoryTypeUnregistered;
	*ret = (struct cudaPointerAttributes){ .type = type,
					       .device = device,
					       .devicePointer = (void *)address,
					       .hostPointer = (void *)address };
	return cudaSuccess;
}
