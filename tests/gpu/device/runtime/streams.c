// SPDX-License-Identifier: MIT
/* Streams, events, copies and graphs. */
#include "tests/gpu/device/runtime/runtime.h"

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *ret, unsigned int flags, int priority)
{
	return call_driver(cuStreamCreateWithPriority(ret, flags, priority));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *ret, unsigned int flags)
{
	return call_driver(cuStreamCreateWithPriority(ret, flags, 0));
}

cudaError_t cudaStreamCreate(cudaStream_t *ret)
{
	return call_driver(cuStreamCreateWithPriority(ret, 0, 0));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
	return call_driver(cuStreamDestroy(stream));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *ret)
{
	return call_driver(cuStreamGetPriority(stream, ret));
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long *ret)
{
	return call_driver(cuStreamGetId(stream, ret));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	return call_driver(cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return call_driver(cuStreamSynchronize(stream));
}

cudaError_t cudaDeviceSynchronize(void)
{
	return call_driver(cuCtxSynchronize());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
	return call_driver(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument)
{
	return call_driver(cuLaunchHostFunc(stream, function, argument));
}

cudaError_t cudaEventCreate(cudaEvent_t *ret)
{
	return call_driver(cuEventCreate(ret, 0));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *ret, unsigned int flags)
{
	return call_driver(cuEventCreate(ret, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
	return call_driver(cuEventDestroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	return call_driver(cuEventRecord(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned int flags)
{
	return call_driver(cuEventRecordWithFlags(event, stream, flags));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
	return runtime_leave(cuEventQuery(event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
	return call_driver(cuEventSynchronize(event));
}

cudaError_t cudaEventElapsedTime(float *ret_ms, cudaEvent_t start, cudaEvent_t end)
{
	return runtime_leave(cuEventElapsedTime(ret_ms, start, end));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	if (kind == cudaMemcpyHostToDevice)
		return call_driver(cuMemcpyHtoDAsync((uintptr_t)to, from, size, stream));
	if (kind == cudaMemcpyDeviceToHost)
		return call_driver(cuMemcpyDtoHAsync(to, (uintptr_t)from, size, stream));
	return call_driver(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, stream));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
	return call_driver(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream)
{
	return call_driver(cuMemsetD8Async((uintptr_t)to, value, size, stream));
}

cudaError_t cudaMemset(void *to, int value, size_t size)
{
	return call_driver(cuMemsetD8Async((uintptr_t)to, value, size, NULL));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	return call_driver(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *ret)
{
	return call_driver(cuStreamEndCapture(stream, ret));
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *ret_status,
				     unsigned long long *ret_id, cudaGraph_t *ret_graph,
				     const cudaGraphNode_t **ret_nodes,
				     const cudaGraphEdgeData **ret_edges, size_t *ret_count)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	cuuint64_t id = 0;
	cudaError_t error = call_driver(cuStreamGetCaptureInfo(stream, &status, &id, ret_graph,
							       ret_nodes, NULL, ret_count));

	*ret_status = (enum cudaStreamCaptureStatus)status;
	if (ret_id)
		*ret_id = id;
	return error;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *ret)
{
	return cudaStreamGetCaptureInfo(stream, ret, NULL, NULL, NULL, NULL, NULL);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t *nodes,
						const cudaGraphEdgeData *edges, size_t count,
						unsigned int flags)
{
	return call_driver(cuStreamUpdateCaptureDependencies(stream, nodes, NULL, count, flags));
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t *ret, cudaGraph_t graph,
					const cudaGraphNode_t *nodes, size_t count,
					cudaEvent_t event)
{
	return call_driver(cuGraphAddEventRecordNode(ret, graph, nodes, count, event));
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t *from,
				     const cudaGraphNode_t *to, const cudaGraphEdgeData *edges,
				     size_t count)
{
	return call_driver(cuGraphAddDependencies(graph, from, to, NULL, count));
}

/* The mode is kept for the caller to restore. No call is refused because of it. */
cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
	static _Thread_local enum cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
	enum cudaStreamCaptureMode previous = current;

	current = *mode;
	*mode = previous;
	return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *ret, size_t *ret_count)
{
	return call_driver(cuGraphGetNodes(graph, ret, ret_count));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
	return call_driver(cuGraphDestroy(graph));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ret, cudaGraph_t graph, unsigned long long flags)
{
	return call_driver(cuGraphInstantiate(ret, graph, flags));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ret, cudaGraph_t graph,
					  unsigned long long flags)
{
	return call_driver(cuGraphInstantiate(ret, graph, flags));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
	return call_driver(cuGraphExecDestroy(executable));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
	return call_driver(cuGraphLaunch(executable, stream));
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t *ret, void *argument, cudaHostFn_t destroy,
				 unsigned int count, unsigned int flags)
{
	return call_driver(cuUserObjectCreate(ret, argument, destroy, count, flags));
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned int count)
{
	return call_driver(cuUserObjectRelease(object, count));
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
				      unsigned int count, unsigned int flags)
{
	return call_driver(cuGraphRetainUserObject(graph, object, count, flags));
}
