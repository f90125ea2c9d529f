// SPDX-License-Identifier: MIT
/*
 * Events. An event stands for its latest recording. A wait keeps the recording that was the latest
 * when the wait was queued, which matters because PyTorch and NCCL record an event again and again.
 */
#include "base/cleanup.h"
#include "tests/gpu/device/driver/driver.h"

struct recording {
	_Atomic int64_t reached_ns; /* or 0 */
	_Atomic uint32_t user_count;
};

struct CUevent_st {
	struct recording *latest; /* NULL if there is none, or if that was in a capture */
	struct capture_point point;
};

static void recording_drop(struct recording *recording)
{
	if (recording && --recording->user_count == 0)
		free(recording);
}

DEFINE_CLEANUP(struct recording, recording_drop)

static struct recording *recording_hold(struct recording *recording)
{
	if (recording)
		recording->user_count++;
	return recording;
}

static bool is_reached(const struct recording *recording)
{
	return !recording || recording->reached_ns;
}

static void begin_recording(struct work *work)
{
	work->recording = recording_hold(sim_allocate(sizeof(*work->recording)));
	recording_drop(work->event->latest);
	*work->event = (struct CUevent_st){ .latest = recording_hold(work->recording) };
}

static int64_t reach_recording(struct work *work)
{
	work->recording->reached_ns = clock_monotonic_ns();
	recording_drop(work->recording);
	return SIM_FINISHED;
}

static void begin_wait(struct work *work)
{
	work->recording = recording_hold(work->event->latest);
}

static int64_t step_wait(struct work *work)
{
	if (!is_reached(work->recording))
		return SIM_BLOCKED;
	recording_drop(work->recording);
	return SIM_FINISHED;
}

const struct work_type record_work = { begin_recording, reach_recording };
static const struct work_type wait_work = { begin_wait, step_wait };

CUresult cuEventCreate(CUevent *ret, unsigned int flags)
{
	*ret = sim_allocate(sizeof(**ret));
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	recording_drop(event->latest);
	free(event);
	return CUDA_SUCCESS;
}

/* In a capture, an event that is not external only marks a place for other streams to depend on. */
static bool mark_capture(CUevent event, CUstream stream)
{
	LOCK_DRIVER_IN_SCOPE();

	if (!capture_is_open(stream->point))
		return false;
	recording_drop(event->latest);
	*event = (struct CUevent_st){ .point = stream->point };
	return true;
}

static CUresult record(CUevent event, CUstream stream, bool is_external)
{
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!is_external && mark_capture(event, stream_of(stream)))
		return CUDA_SUCCESS;
	return stream_submit(stream, &(struct work){ &record_work, .event = event });
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	return record(event, stream, false);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned int flags)
{
	return record(event, stream, flags & CU_EVENT_RECORD_EXTERNAL);
}

/* Return: CUDA_ERROR_NOT_READY if neither is in a capture. */
static CUresult wait_in_capture(CUstream stream, CUevent event)
{
	LOCK_DRIVER_IN_SCOPE();

	if (capture_is_open(event->point))
		return capture_depend(stream, event->point);
	if (!capture_is_open(stream->point))
		return CUDA_ERROR_NOT_READY;
	return event->latest ? CUDA_ERROR_STREAM_CAPTURE_ISOLATION : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags)
{
	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;

	CUresult result = flags & CU_EVENT_WAIT_EXTERNAL
				  ? CUDA_ERROR_NOT_READY
				  : wait_in_capture(stream_of(stream), event);

	if (result != CUDA_ERROR_NOT_READY)
		return result;
	return stream_submit(stream, &(struct work){ &wait_work, .event = event });
}

static CUresult hold_latest(CUevent event, struct recording **ret)
{
	LOCK_DRIVER_IN_SCOPE();

	if (!event)
		return CUDA_ERROR_INVALID_HANDLE;
	*ret = recording_hold(event->latest);
	return capture_is_open(event->point) ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
	_cleanup_(recording_dropp) struct recording *latest = NULL;

	return hold_latest(event, &latest)
		       ?: (is_reached(latest) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}

CUresult cuEventSynchronize(CUevent event)
{
	_cleanup_(recording_dropp) struct recording *latest = NULL;
	CUresult result = hold_latest(event, &latest);

	sim_wait_until(result || is_reached(latest));
	return result;
}

CUresult cuEventElapsedTime(float *ret_ms, CUevent start, CUevent end)
{
	_cleanup_(recording_dropp) struct recording *first = NULL, *last = NULL;
	CUresult result = hold_latest(start, &first) ?: hold_latest(end, &last);

	if (result || !first || !last)
		return result ?: CUDA_ERROR_INVALID_HANDLE;
	if (!is_reached(first) || !is_reached(last))
		return CUDA_ERROR_NOT_READY;
	*ret_ms = (float)(last->reached_ns - first->reached_ns) / NS_PER_MS;
	return CUDA_SUCCESS;
}
