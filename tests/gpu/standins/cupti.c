// SPDX-License-Identifier: MIT
/*
 * A stand-in for libcupti.so. As with the real one, a kernel's record takes its place in a buffer
 * at the launch and gets its times at the end. A buffer is handed over by itself once it is full
 * and complete; by a flush if it is complete; and by a forced flush as it is, never to be
 * completed.
 *
 * With STANDIN_CUPTI_TAKEN, another profiler has subscribed.
 */
#include <cupti.h>
#include <pthread.h>
#include <stdlib.h>

#include "tests/gpu/standins/record.h"

#define BUFFERS_MAX 4096
#define UNFINISHED_MAX 2048 /* more than the driver's queue holds */
#define CONTEXT_ID 1

struct buffer {
	CUpti_ActivityKernel9 *records;
	size_t capacity, count, finished_count;
};

struct place {
	uint64_t buffer;
	CUpti_ActivityKernel9 *record; /* NULL if it was dropped */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool is_reported[CUPTI_DRIVER_TRACE_CBID_SIZE], reports_waits, records_kernels;
static struct buffer buffers[BUFFERS_MAX];
static struct place places[UNFINISHED_MAX];
static uint64_t first_buffer, end_buffer, first_place, end_place;
static _Atomic size_t dropped;
static _Thread_local CUpti_CallbackId launch_id;

static void report_launch(CUpti_ApiCallbackSite site, uint32_t correlation)
{
	CUpti_CallbackData data = { .callbackSite = site, .correlationId = correlation };

	if (callback && is_reported[launch_id])
		callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, launch_id, &data);
}

static void entering(const struct standin_work *work)
{
	launch_id = work->graph ? CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch
				: CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
	report_launch(CUPTI_API_ENTER, work->correlation);
}

static void launched(uint32_t correlation, const char *name)
{
	report_launch(CUPTI_API_EXIT, correlation);
}

static void synchronized(void)
{
	if (callback && reports_waits)
		callback(NULL, CUPTI_CB_DOMAIN_SYNCHRONIZE,
			 CUPTI_CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED, &(CUpti_SynchronizeData){ 0 });
}

static struct buffer *buffer_with_room(void)
{
	struct buffer *last = &buffers[(end_buffer - 1) % BUFFERS_MAX];
	size_t size = 0, limit;
	uint8_t *bytes = NULL;

	if (first_buffer < end_buffer && last->count < last->capacity)
		return last;
	request(&bytes, &size, &limit);
	if (!bytes)
		return NULL;
	last = &buffers[end_buffer++ % BUFFERS_MAX];
	*last = (struct buffer){ (void *)bytes, .capacity = size / sizeof(*last->records) };
	return last;
}

static void queued(const struct standin_work *work)
{
	pthread_mutex_lock(&lock);

	struct buffer *buffer = records_kernels ? buffer_with_room() : NULL;
	CUpti_ActivityKernel9 *record = buffer ? &buffer->records[buffer->count++] : NULL;

	if (record) {
		*record = standin_record(work);
		record->contextId = CONTEXT_ID;
	}
	dropped += records_kernels && !record;
	places[end_place++ % UNFINISHED_MAX] = (struct place){ end_buffer - 1, record };
	pthread_mutex_unlock(&lock);
}

static void hand_over(bool even_partial, bool even_incomplete)
{
	for (; first_buffer < end_buffer; first_buffer++) {
		const struct buffer *buffer = &buffers[first_buffer % BUFFERS_MAX];

		if ((!even_partial && buffer->count < buffer->capacity) ||
		    (!even_incomplete && buffer->finished_count < buffer->count))
			return;
		complete(NULL, 0, (uint8_t *)buffer->records,
			 buffer->capacity * sizeof(*buffer->records),
			 buffer->count * sizeof(*buffer->records));
	}
}

static void finished(const struct standin_work *work, uint64_t start_ns, uint64_t end_ns)
{
	pthread_mutex_lock(&lock);

	struct place place = places[first_place++ % UNFINISHED_MAX];

	if (place.record && place.buffer >= first_buffer) {
		place.record->start = start_ns;
		place.record->end = end_ns;
		buffers[place.buffer % BUFFERS_MAX].finished_count++;
		hand_over(false, false);
	}
	pthread_mutex_unlock(&lock);
}

/* For benchmarks: all that CUPTI's client sees of @count launches, with no device to wait for. */
void standin_repeat_launch(uint32_t count);
void standin_repeat_launch(uint32_t count)
{
	static struct CUfunc_st function = { .name = "repeated" };
	static struct standin_work work = { .function = &function };

	for (uint32_t i = 0; i < count; i++) {
		work.correlation++;
		entering(&work);
		queued(&work);
		launched(work.correlation, function.name);
		finished(&work, 1, 5001);
	}
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *ret, CUpti_CallbackFunc function, void *data)
{
	if (callback || getenv("STANDIN_CUPTI_TAKEN"))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	callback = function;
	*ret = (void *)&callback;
	standin_subscribe(&(struct standin_subscriber){ launched, finished, NULL, entering, queued,
							synchronized });
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	callback = NULL;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
		is_reported[id] = is_on;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t is_on, CUpti_SubscriberHandle subscriber,
			      CUpti_CallbackDomain domain)
{
	if (domain == CUPTI_CB_DOMAIN_SYNCHRONIZE)
		reports_waits = is_on;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *ret)
{
	*ret = CONTEXT_ID;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamId(CUcontext context, CUstream stream, uint32_t *ret)
{
	*ret = STANDIN_STREAM_ID;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
					   CUpti_BuffersCallbackCompleteFunc on_complete)
{
	request = on_request;
	complete = on_complete;
	return CUPTI_SUCCESS;
}

/* The other kind of kernel record would make a real GPU run one kernel at a time. */
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	if (kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || !request)
		return CUPTI_ERROR_INVALID_KIND;
	records_kernels = true;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	pthread_mutex_lock(&lock);
	hand_over(true, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel9) : buffer;

	if (next >= buffer + size)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (void *)next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *ret)
{
	*ret = dropped;
	dropped -= *ret;
	return CUPTI_SUCCESS;
}
