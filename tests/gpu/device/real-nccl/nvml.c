// SPDX-License-Identifier: MIT
/*
 * As much of libnvidia-ml.so.1 as NCCL's host code and PyTorch need. It describes all of the host's
 * devices, with no link between them. A device's handle is its index plus one.
 */
#include <string.h>

#include "tests/gpu/device/sim.h"

#define SUCCESS 0
#define INVALID_ARGUMENT 2
#define NOT_SUPPORTED 3
#define P2P_NOT_SUPPORTED 5

int nvmlInit(void);
int nvmlInit_v2(void);
const char *nvmlErrorString(int error);
int nvmlDeviceGetCount_v2(unsigned int *ret);
int nvmlDeviceGetHandleByIndex(unsigned int index, uintptr_t *ret);
int nvmlDeviceGetHandleByPciBusId(const char *id, uintptr_t *ret);
int nvmlDeviceGetIndex(uintptr_t device, unsigned int *ret);
int nvmlDeviceGetCudaComputeCapability(uintptr_t device, int *ret_major, int *ret_minor);
int nvmlDeviceGetP2PStatus(uintptr_t device, uintptr_t peer, int capability, int *ret);
int nvmlDeviceGetNvLinkCapability(uintptr_t device, unsigned int link, int capability,
				  unsigned int *ret);

static unsigned int device_count(void)
{
	const char *text = getenv("SIM_DEVICES");

	return text ? MIN(strtoul(text, NULL, 10), SIM_DEVICES_MAX) : SIM_DEVICES_MAX;
}

static int handle_of(unsigned long index, uintptr_t *ret)
{
	*ret = index + 1;
	return index < device_count() ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlInit(void)
{
	return SUCCESS;
}

int nvmlInit_v2(void)
{
	return SUCCESS;
}

const char *nvmlErrorString(int error)
{
	return error ? "error of the simulated NVML" : "no error";
}

int nvmlDeviceGetCount_v2(unsigned int *ret)
{
	*ret = device_count();
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex(unsigned int index, uintptr_t *ret)
{
	return handle_of(index, ret);
}

int nvmlDeviceGetHandleByPciBusId(const char *id, uintptr_t *ret)
{
	const char *colon = strchr(id, ':');

	if (!colon)
		return INVALID_ARGUMENT;
	return handle_of(strtoul(colon + 1, NULL, 16) - SIM_FIRST_BUS, ret);
}

int nvmlDeviceGetIndex(uintptr_t device, unsigned int *ret)
{
	*ret = device - 1;
	return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(uintptr_t device, int *ret_major, int *ret_minor)
{
	*ret_major = 8;
	*ret_minor = 0;
	return SUCCESS;
}

int nvmlDeviceGetP2PStatus(uintptr_t device, uintptr_t peer, int capability, int *ret)
{
	*ret = P2P_NOT_SUPPORTED;
	return SUCCESS;
}

int nvmlDeviceGetNvLinkCapability(uintptr_t device, unsigned int link, int capability,
				  unsigned int *ret)
{
	return NOT_SUPPORTED;
}
