// SPDX-License-Identifier: MIT
/*
 * A stand-in for libparcagpucupti.so: its USDT probes, with their semaphores, over CUPTI's records.
 * Built with -DWITHOUT_BATCHES, it is a release from before 0.1.2.
 */
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier)

#include <cupti.h>
#include <sys/sdt.h>

#include "tests/gpu/standins/record.h"

#define BATCH_SIZE 128
#define SEMAPHORE(probe)                                            \
	static volatile unsigned short parcagpu_##probe##_semaphore \
		__attribute__((used, section(".probes")))

SEMAPHORE(cuda_correlation);
SEMAPHORE(kernel_executed);
SEMAPHORE(activity_batch);

static CUpti_ActivityKernel9 records[BATCH_SIZE];
static uint32_t record_count;

static void launched(uint32_t correlation, const char *name)
{
	if (parcagpu_cuda_correlation_semaphore)
		DTRACE_PROBE3(parcagpu, cuda_correlation, correlation,
			      -CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, name);
}

static void flush(void)
{
	uint32_t count = record_count;
	void *batch[BATCH_SIZE];

	record_count = 0;
	for (uint32_t i = 0; i < count; i++) {
		const CUpti_ActivityKernel9 *record = batch[i] = &records[i];

		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			DTRACE_PROBE8(parcagpu, kernel_executed, record->start, record->end,
				      record->correlationId, record->deviceId, record->streamId,
				      record->graphId, record->graphNodeId, record->name);
	}
#ifndef WITHOUT_BATCHES
	if (count) {
		__asm__ volatile("" ::"r"(batch) : "memory");
		DTRACE_PROBE2(parcagpu, activity_batch, batch, count);
	}
#endif
}

static void add(const CUpti_ActivityKernel9 *record)
{
	records[record_count++] = *record;
	if (record_count == BATCH_SIZE)
		flush();
}

static void finished(const struct standin_work *work, uint64_t start_ns, uint64_t end_ns)
{
	CUpti_ActivityKernel9 record = standin_record(work);

	record.start = start_ns;
	record.end = end_ns;
	add(&record);
	/* Release 0.1.2 passes on records of every kind. */
	record.kind = CUPTI_ACTIVITY_KIND_RUNTIME;
	if (work->graph)
		add(&record);
}

/* For benchmarks: report @count kernels at once, as a flush of CUPTI's buffer does. */
void standin_report_kernels(CUfunction function, uint32_t count);
void standin_report_kernels(CUfunction function, uint32_t count)
{
	const struct standin_work work = { function, .grid = { 1, 1, 1 }, .block = { 32, 1, 1 } };

	for (uint32_t i = 0; i < count; i++)
		finished(&work, 1, 1 + 5000);
	flush();
}

int InitializeInjection(void);
int InitializeInjection(void)
{
	standin_subscribe(&(struct standin_subscriber){ launched, finished, .idle = flush });
	return 1;
}
