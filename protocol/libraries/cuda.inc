// SPDX-License-Identifier: MIT
/* CUDA's runtime and driver. */
CALL(NATIVE, "cudaStreamSynchronize* cudaDeviceSynchronize cudaEventSynchronize cudaMemcpy* "
	     "cudaLaunchKernel* cudaGraphLaunch* cudaFree cudaMalloc cuStreamSynchronize* "
	     "cuCtxSynchronize* cuEventSynchronize cuMemcpy* cuGraphLaunch* cuMemFree* cuMemAlloc*",
     CALL_GPU, "CUDA wait")
/* Whatever is queued blocks once the queue is full, and some calls wait for all kernels. */
CALL(NATIVE, "cuLaunch* cuEventRecord* cuStreamWait* cuMemset* cuMemHostAlloc cuMemUnmap "
	     "cuMemHostRegister* cuMemHostUnregister cuModuleUnload cuGraphUpload*",
     CALL_GPU, "CUDA wait")

MARK(NATIVE, "cuLaunch* cuGraphLaunch* cuEventRecord* cuStreamWait*", MARK_LAUNCH)

NAMES(NAME_FRAMEWORK_OBJECT, "libcuda.so*")
NAMES(NAME_CUDA_DRIVER_OBJECT, "libcuda.so*")
