// SPDX-License-Identifier: MIT
/* NCCL, and PyTorch's two backends for it: the older "nccl" up to 2.14, and "nccl2" from 2.15. */
#define OPERATIONS "ncclGroupEnd* ncclAll* ncclBroadcast ncclReduce* ncclSend ncclRecv"

BACKEND("nccl2", BACKEND_ON_GPU | BACKEND_IN_ORDER | BACKEND_HAS_WORK_QUEUES)
BACKEND("nccl", BACKEND_ON_GPU | BACKEND_IN_ORDER | BACKEND_RETIRES_BY_WATCHDOG)
BACKEND("nccl-lazy", BACKEND_ON_GPU | BACKEND_IN_ORDER | BACKEND_HAS_WORK_QUEUES)

CALL(NATIVE, "c10d::ProcessGroupNCCL::WorkNCCL::wait c10d::nccl2::WorkNCCL::wait", CALL_WORK, "wait")
CALL(NATIVE, "c10d::ProcessGroupNCCL::shutdown c10d::nccl2::ProcessGroupNCCL::shutdown",
     CALL_TEARDOWN, "teardown")
CALL(NATIVE, "ncclCommInit* ncclCommSplit", CALL_RENDEZVOUS, NULL)
CALL(NATIVE, "ncclCommAbort ncclCommDestroy ncclCommFinalize", CALL_TEARDOWN, NULL)
CALL(NATIVE, OPERATIONS, CALL_GPU, NULL)

MARK(NATIVE, OPERATIONS, MARK_NCCL)
MARK(NATIVE, "c10d::nccl2::ProcessGroupNCCL::timeoutWatchdog", MARK_WATCHDOG)

NAMES(NAME_EQUAL_ARGUMENTS_COLLECTIVE, "nccl*")
NAMES(NAME_COMMUNICATION_KERNEL, "*ncclDevKernel* *ncclKernel* *ncclSym*")
NAMES(NAME_GROUP_THREAD, "pt_nccl_watchdg pt_nccl_heartbt")
NAMES(NAME_NCCL_OBJECT, "libnccl.so*")
NAMES(NAME_FRAMEWORK_OBJECT, "libnccl.so*")
NAMES(NAME_STATIC_NCCL_OBJECT, "libtorch_cuda.so*")

/* The first is in the older backend, and the others are in "nccl2". */
TIMEOUT_FUNCTIONS("libtorch_cuda.so", DEATH_NONE,
		  "_ZN4c10d16ProcessGroupNCCL8WorkNCCL12setException"
		  "ENSt15__exception_ptr13exception_ptrE",
		  "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailureE"
		  "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
		  "_ZN4c10d5nccl216ProcessGroupNCCL25handleBlockingWaitFailure"
		  "ENS0_8WorkNCCL10WorkStatusEl")
/*
 * The older backend's heartbeat monitor calls this as it ends the process. No function marks the
 * moment at which it finds the watchdog stuck, nor a CUDA error in either backend's watchdog.
 */
TIMEOUT_FUNCTIONS("libtorch_cuda.so", DEATH_STUCK,
		  "_ZN4c10d16ProcessGroupNCCL16HeartbeatMonitor29getNCCLWatchdogTimeoutExitMsgE"
		  "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")

/* The first row that fits a line counts. "[TC]" marks the lines of "nccl2". */
LOG_LINE("Watchdog caught collective operation timeout", "", "nccl", WATCHDOG_TIMEOUT)
LOG_LINE("timed out in blocking wait", "WorkNCCL(", "nccl", WATCHDOG_TIMEOUT)
LOG_LINE("Operation timed out after ", "[TC]", "nccl", WATCHDOG_TIMEOUT)
LOG_LINE("due to timeout - ", "[TC]", "nccl", WATCHDOG_TIMEOUT)
LOG_LINE("last enqueued NCCL work: ", "", "nccl", WATCHDOG_FAILURE) /* PyTorch 2.3 to 2.5 */
LOG_LINE("failure detected by watchdog at work", "", "nccl", WATCHDOG_FAILURE)
LOG_LINE("Last enqueued NCCL work: ", "signal", "nccl", WATCHDOG_NOTICE)
LOG_LINE("ProcessGroupNCCL's watchdog got stuck for ", "", "nccl", WATCHDOG_STUCK)
LOG_LINE("watchdog thread terminated with exception: CUDA ", "", "nccl", WATCHDOG_CUDA_ERROR)
LOG_LINE("Timeout watchdog caught exception: ", "CUDA", "nccl", WATCHDOG_CUDA_ERROR)

#undef OPERATIONS
