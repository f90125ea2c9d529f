// SPDX-License-Identifier: MIT
#include "node/stacks/proc_backend.h"

#include "base/clock.h"
#include "node/process/procfs.h"
#include "node/stacks/kernel.h"
#include "node/stacks/running_read.h"

#define RESTING_TRIES 3	   /* before a perf sample is asked for too */
#define UNSAMPLED_TRIES 20 /* in all, when there can be none */
#define RETRY_PAUSE_NS (100 * NS_PER_US)

void proc_backend_expect(struct proc_backend *backend, uint32_t tid)
{
	for_each_item(slot, backend->early, PROC_SHOTS_MAX) {
		if (slot->tid)
			continue;
		slot->tid = tid;
		slot->shot = PERF_SHOT_INIT;
		perf_shot_init(&slot->shot, tid, -1);
		return;
	}
}

void proc_backend_deinit(struct proc_backend *backend)
{
	for_each_item(slot, backend->early, PROC_SHOTS_MAX)
		if (slot->tid)
			perf_shot_deinit(&slot->shot);
}

static struct perf_shot take_early_shot(struct proc_backend *backend, uint32_t tid)
{
	for_each_item(slot, backend->early, PROC_SHOTS_MAX) {
		if (slot->tid == tid) {
			slot->tid = 0;
			return slot->shot;
		}
	}
	return PERF_SHOT_INIT;
}

/* Return: 0, -EAGAIN if the thread is running, -ENOTSUP, -ESRCH or -EPERM. */
static int read_registers(const struct trace_order *order, struct native_cursor *ret)
{
	static const uint8_t arguments[PROCFS_SYSCALL_ARGUMENTS] = { REGS_SYSCALL_ARGUMENTS };
	struct procfs_syscall call;
	int result =
		procfs_read_syscall(order->regions->target->proc_fd, order->thread->tid, &call);

	if (result)
		return result == -EPERM || result == -EAGAIN || result == -ENOTSUP ? result
										   : -ESRCH;
	*ret = (struct native_cursor){ .known = REG_BIT(REG_SP) | REG_BIT(REG_PC) };
	for (int i = 0; call.number != PROCFS_NO_SYSCALL && i < PROCFS_SYSCALL_ARGUMENTS; i++) {
		ret->values[arguments[i]] = call.arguments[i];
		ret->known |= REG_BIT(arguments[i]);
	}
	ret->values[REG_SP] = call.sp;
	ret->values[REG_PC] = call.pc;
	return 0;
}

static uint64_t count_sleeps(const struct trace_order *order)
{
	struct procfs_status status;

	if (procfs_read_status(order->regions->target->proc_fd, order->thread->tid, &status))
		return order->thread->switches;
	return status.sleeps;
}

/* A thread that is asleep before and after, and has not gone to sleep again, has not run. */
static int read_resting(const struct trace_order *order, uint64_t *sleeps, struct trace *trace)
{
	struct native_cursor registers, after;
	uint64_t sleeps_before = *sleeps;
	int result = read_registers(order, &registers);

	if (result)
		return result;
	trace_clear(trace, UNWINDER_PROC);
	trace_note_first_argument(trace, &registers);

	int count = kernel_stack_read(order->regions->target, order->thread->tid, order->arena,
				      trace->kernel);

	trace->kernel_count = count < 0 ? 0 : count;
	host_walk_python(order->regions, &order->python, trace);
	host_walk_native(order->regions, &registers, NULL, trace);
	result = read_registers(order, &after);
	*sleeps = count_sleeps(order);
	return result ?: *sleeps == sleeps_before ? 0 : -EAGAIN;
}

int proc_backend_read_resting(const struct trace_order *order, struct trace *ret)
{
	return read_resting(order, &(uint64_t){ order->thread->switches }, ret);
}

static int read_python_alone(const struct trace_order *order, enum walk_stop why, struct trace *ret)
{
	trace_clear(ret, UNWINDER_PROC);
	ret->native_stop = why;
	host_walk_moving_python(order->regions, &order->python, ret);
	return 0;
}

int proc_backend_read(struct proc_backend *backend, const struct trace_order *order,
		      struct trace *ret)
{
	_cleanup_(running_read_deinit) struct running_read running = {
		.shot = take_early_shot(backend, order->thread->tid)
	};
	uint64_t sleeps = order->thread->switches;
	int failure = 0;

	for (int tries = 1;; tries++) {
		int result = read_resting(order, &sleeps, ret);

		if (result == -ENOTSUP)
			return read_python_alone(order, WALK_NO_START, ret);
		if (result != -EAGAIN)
			return result;
		if (tries < RESTING_TRIES)
			continue;
		if (!running.shot.ring && !failure)
			failure = running_read_init(&running, order, ret);
		if (!failure && running_read_take(&running, order, ret))
			return 0;
		if (running_read_is_late(&running, order) || (failure && tries > UNSAMPLED_TRIES))
			break;
		if (failure)
			nanosleep(&(struct timespec){ .tv_nsec = RETRY_PAUSE_NS }, NULL);
	}
	backend->perf_failure = failure ?: backend->perf_failure;
	return read_python_alone(order, WALK_GOING, ret);
}
