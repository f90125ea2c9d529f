// SPDX-License-Identifier: MIT
#include "node/stacks/ptrace_read.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "node/stacks/host_walk.h"

#define COPY_SIZE (256 << 10)
#define REGISTER_SET_WORDS 34

/* Return: the signal that the thread was about to get, 0 if none, or a negative errno. */
static int stop_thread(pid_t tid)
{
	siginfo_t stop = { 0 };

	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL))
		return error_code(-errno);
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	/* Collecting a stop takes its signal, which would be lost if this process were killed. */
	if (TEMP_FAILURE_RETRY(waitid(P_PID, tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL)))
		return error_code(-errno);
	/* Not by what waitid() says, since gVisor reports a stop as a death. */
	if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) == 0)
		return stop.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_signo;
	waitid(P_PID, tid, &stop, WEXITED | __WALL); /* it has ended, and its parent must hear */
	return -ESRCH;
}

static int read_registers(pid_t tid, struct native_cursor *ret)
{
	uint64_t words[REGISTER_SET_WORDS] = { 0 };

	if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){ words, sizeof(words) }))
		return error_code(-errno);
	*ret = (struct native_cursor){ .known = REGS_ALL };
	for (int i = 0; i < REG_COUNT; i++)
		ret->values[i] = words[SAVED_REGISTER_SLOT(i)];
	return 0;
}

int ptrace_read(const struct trace_order *order, struct trace *ret)
{
	_cleanup_(freep) void *bytes = malloc(COPY_SIZE);
	struct stack_copy copy = { .bytes = bytes, .is_only_source = true };
	int signal = bytes ? stop_thread(order->thread->tid) : -ENOMEM;
	struct native_cursor registers;

	if (signal < 0)
		return signal;

	int result = read_registers(order->thread->tid, &registers);

	if (!result) {
		copy.start = registers.values[REG_SP] - RED_ZONE_SIZE;

		ssize_t size =
			target_read_some(order->regions->target, copy.start, COPY_SIZE, bytes);

		copy.size = size < 0 ? 0 : size;
		trace_clear(ret, UNWINDER_PROC);
		host_walk_python(order->regions, &order->python, ret);
	}
	ptrace(PTRACE_DETACH, order->thread->tid, NULL, (long)signal);
	if (!result)
		host_walk_native(order->regions, &registers, &copy, ret);
	return result;
}
