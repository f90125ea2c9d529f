// SPDX-License-Identifier: MIT
/*
 * A stand-in for libtorch_cuda.so, which has no use without a GPU. It has only the functions that
 * the watchdogs of ProcessGroupNCCL and of its successor call on a timeout, under their real names.
 */
void set_exception(void) __asm__("_ZN4c10d16ProcessGroupNCCL8WorkNCCL12setException"
				 "ENSt15__exception_ptr13exception_ptrE");
void handle_watchdog_failure(void) __asm__(
	"_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailure"
	"ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
void get_exit_message(void) __asm__(
	"_ZN4c10d16ProcessGroupNCCL16HeartbeatMonitor29getNCCLWatchdogTimeoutExitMsg"
	"ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");

static volatile int exceptions, failures, exits;

void get_exit_message(void)
{
	exits++;
}

void set_exception(void)
{
	exceptions++;
}

void handle_watchdog_failure(void)
{
	failures++;
}
