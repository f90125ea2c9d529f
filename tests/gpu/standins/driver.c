// SPDX-License-Identifier: MIT
/*
 * A stand-in for libcuda.so.1. As with the real one, a launch only queues its kernel, a full queue
 * holds the launch up, and every wait spins. A thread plays the device, with a single stream.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/gpu/standins/standin.h"

#define QUEUE_SIZE 1024

struct CUgraphExec_st {
	struct standin_work work;
	uint32_t count;
};

struct CUevent_st {
	uint64_t position; /* it has happened once so many kernels have finished */
	uint64_t recorded_ns;
};

static struct standin_work queue[QUEUE_SIZE];
static uint64_t end_times_ns[QUEUE_SIZE];
static _Atomic uint64_t queued, finished;
static _Atomic uint32_t last_correlation;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_work;
static struct standin_subscriber subscriber;

void standin_subscribe(const struct standin_subscriber *new)
{
	subscriber = *new;
}

void standin_sleep_us(uint64_t duration_us)
{
	struct timespec time = { duration_us / 1000000, duration_us % 1000000 * NS_PER_US };

	while (duration_us && nanosleep(&time, &time))
		;
}

static void *run_device(void *unused)
{
	for (;;) {
		if (sem_wait(&has_work))
			continue;

		const struct standin_work *work = &queue[finished % QUEUE_SIZE];
		uint64_t start_ns = clock_wall_ns();

		work->function->run(work->parameters);
		end_times_ns[finished % QUEUE_SIZE] = clock_wall_ns();
		if (subscriber.finished)
			subscriber.finished(work, start_ns, end_times_ns[finished % QUEUE_SIZE]);
		if (++finished == queued && subscriber.idle)
			subscriber.idle();
	}
	return unused;
}

CUresult cuInit(unsigned int flags)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	pthread_t device;

	if (initialize)
		initialize();
	if (flags || sem_init(&has_work, 0, 0) || pthread_create(&device, NULL, run_device, NULL))
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

static void take_time(const uint64_t *parameters)
{
	standin_sleep_us(parameters[0]);
}

/* Every kernel of a module takes the microseconds that its first parameter says. */
CUresult cuModuleGetFunction(CUfunction *ret, CUmodule module, const char *name)
{
	*ret = module ? NULL : malloc(sizeof(**ret));
	if (!*ret)
		return CUDA_ERROR_NOT_FOUND;
	**ret = (struct CUfunc_st){ strdup(name), take_time };
	return CUDA_SUCCESS;
}

static void enqueue(const struct standin_work *work)
{
	pthread_mutex_lock(&queue_lock);
	while (queued - finished == QUEUE_SIZE)
		sched_yield();
	queue[queued % QUEUE_SIZE] = *work;
	if (subscriber.queued)
		subscriber.queued(work);
	queued++;
	sem_post(&has_work);
	pthread_mutex_unlock(&queue_lock);
}

static CUresult launch(struct standin_work work, void **parameters, uint32_t count)
{
	if (!work.function)
		return CUDA_ERROR_INVALID_HANDLE;
	for (int i = 0; parameters && i < STANDIN_PARAMETERS; i++)
		memcpy(&work.parameters[i], parameters[i], sizeof(*work.parameters));
	work.correlation = ++last_correlation;
	if (subscriber.entering)
		subscriber.entering(&work);
	for (uint32_t i = 0; i < count; i++)
		enqueue(&work);
	if (subscriber.launched)
		subscriber.launched(work.correlation, work.function->name);
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
			unsigned int grid_z, unsigned int block_x, unsigned int block_y,
			unsigned int block_z, unsigned int shared_bytes, CUstream stream,
			void **parameters, void **extra)
{
	return launch((struct standin_work){ .function = function,
					     .grid = { grid_x, grid_y, grid_z },
					     .block = { block_x, block_y, block_z } },
		      parameters, 1);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
			  void **extra)
{
	return launch(
		(struct standin_work){
			.function = function,
			.grid = { config->gridDimX, config->gridDimY, config->gridDimZ },
			.block = { config->blockDimX, config->blockDimY, config->blockDimZ } },
		parameters, 1);
}

CUgraphExec standin_graph(CUfunction function, uint32_t count, uint64_t duration_us)
{
	CUgraphExec graph = malloc(sizeof(*graph));

	if (graph)
		*graph = (struct CUgraphExec_st){
			{ function, { duration_us }, { 1, 1, 1 }, { 32, 1, 1 }, .graph = 1 }, count
		};
	return graph;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
	return launch(graph->work, NULL, graph->count);
}

static inline CUresult drain(void)
{
	for (uint64_t wanted = queued; finished < wanted;)
		sched_yield();
	if (subscriber.synchronized)
		subscriber.synchronized();
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
	return drain();
}

CUresult cuCtxSynchronize(void)
{
	return drain();
}

CUresult cuEventCreate(CUevent *ret, unsigned int flags)
{
	*ret = calloc(1, sizeof(**ret));
	return *ret ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent event)
{
	free(event);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	*event = (struct CUevent_st){ queued, clock_wall_ns() };
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
	return finished >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static uint64_t time_of(CUevent event)
{
	return MAX(event->recorded_ns, end_times_ns[(event->position - 1) % QUEUE_SIZE]);
}

CUresult cuEventElapsedTime(float *ret_ms, CUevent start, CUevent end)
{
	*ret_ms = (float)(time_of(end) - time_of(start)) / NS_PER_MS;
	return cuEventQuery(start) ?: cuEventQuery(end);
}

CUresult cuMemAlloc(CUdeviceptr *ret, size_t size)
{
	*ret = (uintptr_t)calloc(1, size);
	return *ret ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address)
{
	drain();
	free((void *)(uintptr_t)address);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
	drain();
	memcpy(to, (const void *)(uintptr_t)from, size);
	return CUDA_SUCCESS;
}
