// SPDX-License-Identifier: MIT
/*
 * The entry point of CUDA_INJECTION64_PATH, and all that speaks to CUPTI. This is the one file that
 * needs CUDA's headers.
 *
 * CUPTI keeps back every buffer that holds an unfinished kernel, unless a flush is forced. That
 * loses the times of those kernels, so a thread of ours forces one only once the GPU has stalled.
 *
 * A stall is 2 s, and three times the longest kernel so far, with no launch and no record. The
 * oldest record with no end on each stream is then the candidate. CUPTI never completes it, so only
 * a later record or a wait that returns clears it.
 */
#include <cupti.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>

#include "base/cleanup.h"
#include "node/inject/library/kernels.h"
#include "node/inject/library/operations.h"
#include "protocol/injection.h"

#define BUFFER_SIZE (128 << 10)
#define LOAN_SIZE_MIN (8 << 10)
#define BUFFER_COUNT 512
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)
#define EXIT_POLL_NS NS_PER_MS
#define EXIT_POLLS_MAX 1000

#define CUPTI_FUNCTIONS(each)                                                                   \
	each(Subscribe) each(Unsubscribe) each(EnableCallback) each(EnableDomain)               \
		each(GetContextId) each(GetStreamId) each(ActivityRegisterCallbacks)            \
			each(ActivityEnable) each(ActivityFlushAll) each(ActivityGetNextRecord) \
				each(ActivityGetNumDroppedRecords)
#define DECLARE(name) typeof(cupti##name) *name; // NOLINT(bugprone-macro-parentheses)
#define RESOLVE(name) is_whole &= (cupti.name = dlsym(library, "cupti" #name)) != NULL;

static struct {
	CUPTI_FUNCTIONS(DECLARE)
} cupti;

static uint8_t (*buffers)[BUFFER_SIZE];
static bool is_lent[BUFFER_COUNT];
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER; /* CUPTI's thread, or ours */
static _Atomic bool is_flushing, is_exiting;

static bool is_tracing(void)
{
	return shared_load(hangdx_records.kernels) != NULL;
}

/* The job's own copy comes first: it fits its CUDA, and two in one process would fight. */
static void *open_cupti(void)
{
	static const char *const names[] = { "libcupti.so.13", "libcupti.so.12", "libcupti.so" };
	const char *chosen = getenv(INJECTION_CUPTI);
	void *library = NULL;

	for_each_item(name, &names[0], ARRAY_SIZE(names))
		library = library ?: dlopen(*name, RTLD_NOW | RTLD_NOLOAD);
	if (!library && chosen && *chosen)
		return dlopen(chosen, RTLD_NOW);
	for_each_item(name, &names[0], ARRAY_SIZE(names))
		library = library ?: dlopen(*name, RTLD_NOW);
	return library ?: dlopen("/usr/local/cuda/extras/CUPTI/lib64/libcupti.so", RTLD_NOW);
}

static bool load_cupti(void)
{
	void *library = open_cupti();
	bool is_whole = library;

	if (library) {
		CUPTI_FUNCTIONS(RESOLVE)
	}
	return is_whole;
}

static void note_wait(CUpti_CallbackId id, const CUpti_SynchronizeData *wait)
{
	uint32_t context, stream;

	if (!kernels_have_unfinished() || cupti.GetContextId(wait->context, &context))
		return;
	if (id == CUPTI_CBID_SYNCHRONIZE_CONTEXT_SYNCHRONIZED)
		kernels_note_idle(context, NULL);
	else if (!cupti.GetStreamId(wait->context, wait->stream, &stream))
		kernels_note_idle(context, &stream);
}

static void on_call(void *unused _unused_, CUpti_CallbackDomain domain, CUpti_CallbackId id,
		    const void *data)
{
	const CUpti_CallbackData *call = data;

	if (domain == CUPTI_CB_DOMAIN_SYNCHRONIZE)
		note_wait(id, data);
	else if (domain == CUPTI_CB_DOMAIN_DRIVER_API && call->callbackSite == CUPTI_API_ENTER)
		kernels_note_launch(call->correlationId,
				    id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch ||
					    id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz);
}

/*
 * A busy GPU gives up only full buffers, so a loan is of as much as fills in about one flush
 * interval. Threads that race here only choose a size less well.
 */
static size_t size_of_next_loan(void)
{
	static size_t last_size = LOAN_SIZE_MIN;
	static int64_t last_ns;
	int64_t now_ns = library_now_ns(), gap_ns = now_ns - shared_load(last_ns);
	size_t size = shared_load(last_size);

	if (gap_ns < FLUSH_INTERVAL_NS / 2 && size < BUFFER_SIZE)
		size *= 2;
	else if (gap_ns > 2 * FLUSH_INTERVAL_NS && size > LOAN_SIZE_MIN)
		size /= 2;
	shared_store(last_ns, now_ns);
	shared_store(last_size, size);
	return size;
}

/* This runs inside a launch. With no buffer, CUPTI drops records and counts them. */
static void lend_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
	*buffer = NULL;
	*size = *record_limit = 0;
	for (int i = 0; i < BUFFER_COUNT && !*buffer; i++) {
		if (!shared_load(is_lent[i]) && shared_claim(is_lent[i], true)) {
			*buffer = buffers[i];
			*size = size_of_next_loan();
		}
	}
}

/* Every later form of the record begins as this one does. */
static void add_kernel(const CUpti_ActivityKernel5 *kernel)
{
	struct kernel_record record = {
		.start_ns = kernel->start,
		.end_ns = kernel->end,
		.name = (uintptr_t)kernel->name,
		.grid = { kernel->gridX, kernel->gridY, kernel->gridZ },
		.block = { kernel->blockX, kernel->blockY, kernel->blockZ },
		.correlation = kernel->correlationId,
		.stream = kernel->streamId,
		.is_in_graph = kernel->graphId != 0,
	};

	kernels_add(&record, kernel->contextId);
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size _unused_,
			size_t used)
{
	size_t index = ((uintptr_t)buffer - (uintptr_t)buffers) / BUFFER_SIZE, dropped = 0;
	CUpti_Activity *record = NULL;

	if (!is_tracing())
		return;
	cupti.ActivityGetNumDroppedRecords(context, stream, &dropped);
	pthread_mutex_lock(&records_lock);
	hangdx_records.kernels->head.dropped += dropped;
	while (used && cupti.ActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS)
		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			add_kernel((const void *)record);
	pthread_mutex_unlock(&records_lock);
	if (index < BUFFER_COUNT)
		shared_store(is_lent[index], false);
}

static void flush(void)
{
	cupti.ActivityFlushAll(0);
	pthread_mutex_lock(&records_lock);

	bool has_stalled = kernels_have_stalled(clock_monotonic_ns());

	pthread_mutex_unlock(&records_lock);
	/* Healthy jobs wait long inside collectives. The NCCL plugin, if it is on, has named those.
	 */
	if (!has_stalled || operations_are_running())
		return;
	cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	pthread_mutex_lock(&records_lock);
	kernels_note_forced_flush();
	pthread_mutex_unlock(&records_lock);
}

static void *keep_flushing(void *unused)
{
	pthread_setname_np(pthread_self(), "hangdx-kernels");
	while (!is_exiting) {
		nanosleep(&(struct timespec){ .tv_nsec = FLUSH_INTERVAL_NS }, NULL);
		is_flushing = true;
		if (!is_exiting)
			flush();
		is_flushing = false;
	}
	return unused;
}

/* CUPTI takes itself apart after this, and must not find our thread inside. */
static void stop_flushing(void)
{
	is_exiting = true;
	for (int i = 0; is_flushing && is_tracing() && i < EXIT_POLLS_MAX; i++)
		nanosleep(&(struct timespec){ .tv_nsec = EXIT_POLL_NS }, NULL);
}

/* The job's signals must go to the job's threads. */
static bool start_flushing(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	bool is_started = atexit(stop_flushing) == 0 &&
			  pthread_create(&thread, NULL, keep_flushing, NULL) == 0;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return is_started;
}

static CUptiResult ask_for_events(CUpti_SubscriberHandle subscriber)
{
	static const CUpti_CallbackId launches[] = {
		CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
		CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
		CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
		CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
		CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
		CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
		CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch,
		CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz,
	};
	CUptiResult result = cupti.EnableDomain(1, subscriber, CUPTI_CB_DOMAIN_SYNCHRONIZE);

	for_each_item(id, &launches[0], ARRAY_SIZE(launches))
		result = result
				 ?: cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
							 *id);
	return result
		       ?: cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer)
		       ?: cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

static CUptiResult start_tracing(void)
{
	CUpti_SubscriberHandle subscriber;
	CUptiResult result = cupti.Subscribe(&subscriber, on_call, NULL);

	if (result)
		return result;
	buffers = library_reserve(BUFFER_COUNT * sizeof(*buffers));
	result = buffers && kernels_init() ? ask_for_events(subscriber) : CUPTI_ERROR_OUT_OF_MEMORY;
	if (!result && !start_flushing())
		result = CUPTI_ERROR_OUT_OF_MEMORY;
	if (result)
		cupti.Unsubscribe(subscriber);
	return result;
}

static void give_up(enum tracing_status status, CUptiResult error, const char *why)
{
	hangdx_records.tracing = status;
	hangdx_records.tracing_error = error;
	dprintf(STDERR_FILENO, "hangdx: kernels are not traced in pid %d: %s\n", getpid(), why);
}

EXPORTED int InitializeInjection(void);

/* It always reports success, since the job has to start either way. */
int InitializeInjection(void)
{
	static bool was_called;
	char why[64];

	if (!shared_claim(was_called, true))
		return 1;
	if (!load_cupti()) {
		give_up(TRACING_NO_CUPTI, CUPTI_SUCCESS,
			"libcupti.so was not found; set " INJECTION_CUPTI " to its path");
		return 1;
	}

	CUptiResult result = start_tracing();

	snprintf(why, sizeof(why), "CUPTI gave error %u", result);
	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
		give_up(TRACING_TAKEN, result, "another profiler holds CUPTI");
	else if (result)
		give_up(TRACING_FAILED, result, why);
	else
		hangdx_records.tracing = TRACING_ON;
	return 1;
}
