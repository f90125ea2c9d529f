// SPDX-License-Identifier: MIT
/* Launches of kernels and of host functions, and what a profiler hears of them. */
#include <string.h>

#include "tests/gpu/device/driver/driver.h"

struct sim_subscriber subscriber;

void sim_subscribe(const struct sim_subscriber *new)
{
	subscriber = *new;
}

uint32_t launch_enter(enum sim_call call)
{
	static _Atomic uint32_t last_correlation;
	uint32_t correlation = ++last_correlation;

	if (subscriber.entering)
		subscriber.entering(call, correlation);
	return correlation;
}

void launch_leave(enum sim_call call, uint32_t correlation, const char *name)
{
	if (subscriber.leaving)
		subscriber.leaving(call, correlation, name);
}

static void announce_kernel(struct work *work)
{
	if (subscriber.queued)
		subscriber.queued(&work->launch);
}

static int64_t step_kernel(struct work *work)
{
	struct sim_launch *launch = &work->launch;

	if (!launch->step_count)
		launch->start_ns = clock_wall_ns();

	int64_t delay_ns = launch->function->step ? launch->function->step(launch) : SIM_FINISHED;

	launch->step_count++;
	if (delay_ns == SIM_FINISHED && subscriber.finished)
		subscriber.finished(launch, clock_wall_ns());
	if (delay_ns == SIM_FINISHED && !launch->graph)
		free(launch->buffer);
	return delay_ns;
}

const struct work_type kernel_work = { announce_kernel, step_kernel };

int64_t sim_take_time(const struct sim_launch *launch)
{
	int64_t duration_ns = MIN(launch->argument, (uint64_t)TIME_MAX_NS / 2);
	int64_t left_ns = launch->start_ns + duration_ns - clock_wall_ns();

	return MAX(left_ns, SIM_FINISHED);
}

/* There are no modules. A kernel of any name exists, and takes the time that it is told to. */
CUresult cuModuleGetFunction(CUfunction *ret, CUmodule module, const char *name)
{
	if (module)
		return CUDA_ERROR_INVALID_HANDLE;
	*ret = sim_allocate(sizeof(**ret));
	**ret = (struct CUfunc_st){ strdup(name), sim_take_time };
	return CUDA_SUCCESS;
}

/* @extra is a list of keys and values. Return: NULL if it has no buffer. */
static void *copy_buffer(void **extra)
{
	const void *start = NULL;
	const size_t *size = NULL;

	for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
		if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
			start = extra[1];
		if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
			size = extra[1];
	}
	return start && size ? memcpy(sim_allocate(*size), start, *size) : NULL;
}

static CUresult launch_kernel(enum sim_call call, const CUlaunchConfig *config, CUfunction function,
			      void **parameters, void **extra)
{
	if (!function)
		return CUDA_ERROR_INVALID_HANDLE;

	void *buffer = copy_buffer(extra);

	if (function->step && !parameters && !buffer)
		return CUDA_ERROR_INVALID_VALUE;

	struct sim_launch launch = {
		.function = function,
		.buffer = buffer,
		.grid = { config->gridDimX, config->gridDimY, config->gridDimZ },
		.block = { config->blockDimX, config->blockDimY, config->blockDimZ },
		.correlation = launch_enter(call),
		.stream = stream_of(config->hStream)->id,
	};

	if (function->step && parameters)
		memcpy(&launch.argument, parameters[0], sizeof(launch.argument));

	CUresult result =
		stream_submit(config->hStream, &(struct work){ &kernel_work, .launch = launch });

	launch_leave(call, launch.correlation, function->name);
	return result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
			unsigned int grid_z, unsigned int block_x, unsigned int block_y,
			unsigned int block_z, unsigned int shared_bytes, CUstream stream,
			void **parameters, void **extra)
{
	const CUlaunchConfig config = { grid_x,	 grid_y,  grid_z,	    block_x,
					block_y, block_z, .hStream = stream };

	return launch_kernel(SIM_CALL_LAUNCH, &config, function, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
			  void **extra)
{
	return launch_kernel(SIM_CALL_LAUNCH_EX, config, function, parameters, extra);
}

/* A real driver has a thread for these. Here, one that blocks holds up the whole device. */
static int64_t call_host_function(struct work *work)
{
	work->function(work->argument);
	return SIM_FINISHED;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
	static const struct work_type host_work = { .step = call_host_function };

	return stream_submit(
		stream, &(struct work){ &host_work, .function = function, .argument = argument });
}
