// SPDX-License-Identifier: MIT
/* Gloo, and PyTorch's backend for it. */
BACKEND("gloo", BACKEND_ON_HOST)

CALL(NATIVE, "c10d::ProcessGroupGloo::RecvWork::wait", CALL_RECV, "recv")
CALL(NATIVE, "c10d::ProcessGroupGloo::SendWork::wait", CALL_SEND, "send")
CALL(NATIVE, "c10d::ProcessGroupGloo::~ProcessGroupGloo", CALL_TEARDOWN, "teardown")

NAMES(NAME_COLLECTIVE_THREAD, "pt_gloo_runloop")
NAMES(NAME_TRANSPORT_FUNCTION, "gloo::transport::tcp::Loop::run")
NAMES(NAME_GROUP_THREAD, "pt_gloo_runloop gloo_tcp_loop")

/* One function, in the C++11 ABI and in the older one. */
TIMEOUT_FUNCTIONS("libtorch_cpu.so", DEATH_NONE,
		  "_ZN4gloo9transport3tcp7Context15signalExceptionE"
		  "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
		  "_ZN4gloo9transport3tcp7Context15signalExceptionERKSs")

LOG_LINE("Timed out waiting ", "operation to complete", "gloo", WATCHDOG_TIMEOUT)
