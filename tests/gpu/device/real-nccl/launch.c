// SPDX-License-Identifier: MIT
/*
 * What NCCL's host code is linked with, in place of nvcc's output. Nothing here is exported, so the
 * functions of the runtime and of libc are replaced for NCCL alone.
 */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/gpu/device/real-nccl/kernel.h"
#include "tests/gpu/device/sim.h"

#define PROXY_PAUSE_US 1000

void sim_absent(void);

/* The link points every symbol of a kernel, and every function of DOCA, at this. */
void sim_absent(void)
{
	fputs("NCCL has called a function that the simulated device lacks\n", stderr);
	abort();
}

static int64_t step(const struct sim_launch *launch)
{
	static int64_t moved_ns;
	int64_t now_ns = clock_wall_ns();
	enum kernel_progress progress = kernel_step(launch, launch->buffer, now_ns);

	if (progress != KERNEL_WAITS || !launch->step_count)
		moved_ns = now_ns;
	return progress == KERNEL_FINISHED ? SIM_FINISHED : sim_poll_interval_ns(now_ns - moved_ns);
}

/* The arguments say what to do, so one kernel serves for all. */
cudaError_t cudaGetFuncBySymbol(cudaFunction_t *ret, const void *stub)
{
	static struct CUfunc_st kernel = {
		"_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE", step
	};

	*ret = &kernel;
	return cudaSuccess;
}

/* The proxy thread spins on this while an operation is open. */
int sched_yield(void)
{
	return sim_is_set("SIM_SPIN") ? (int)syscall(SYS_sched_yield) : usleep(PROXY_PAUSE_US);
}
