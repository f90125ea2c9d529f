// SPDX-License-Identifier: MIT
#include "node/process/threads_source.h"

#include <fcntl.h>
#include <limits.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "node/process/container.h"
#include "node/process/procfs.h"
#include "node/process/target.h"

static enum thread_state state_of(char letter)
{
	static const uint8_t states[] = {
		['R'] = THREAD_RUNNING, ['S'] = THREAD_SLEEPING, ['I'] = THREAD_SLEEPING,
		['D'] = THREAD_BLOCKED, ['T'] = THREAD_STOPPED,	 ['t'] = THREAD_TRACED,
		['Z'] = THREAD_ZOMBIE,	['X'] = THREAD_ZOMBIE,
	};

	return (unsigned char)letter < ARRAY_SIZE(states) ? states[(unsigned char)letter] : 0;
}

/* `schedstat` counts nanoseconds, but a kernel may lack it; `stat` counts ticks of 10 ms. */
static uint64_t exact_cpu_us(int proc_fd, uint32_t tid)
{
	char text[128];

	return procfs_read(proc_fd, tid, "schedstat", text, sizeof(text)) > 0
		       ? strtoull(text, NULL, 10) / NS_PER_US
		       : 0;
}

static uint64_t thread_cpu_us(int proc_fd, uint32_t tid)
{
	uint64_t cpu_us = exact_cpu_us(proc_fd, tid);
	struct procfs_stat stat;

	if (cpu_us)
		return cpu_us;
	if (procfs_read_stat(proc_fd, tid, &stat))
		return 0;
	return stat.cpu_ticks * (NS_PER_S / NS_PER_US) / sysconf(_SC_CLK_TCK);
}

static bool read_thread(const struct evidence_context *context, struct thread *thread)
{
	const struct thread *then =
		context->sleepers ? sample_thread(context->sleepers, thread->tid) : NULL;
	int proc_fd = context->target->proc_fd;
	bool sleeps_on = then && then->cpu_us && exact_cpu_us(proc_fd, thread->tid) == then->cpu_us;
	struct arena *arena = context->arena;
	struct procfs_status status;

	thread->activity = arena_new(arena, struct activity, 1);
	if (!thread->activity || (!sleeps_on && procfs_read_status(proc_fd, thread->tid, &status)))
		return false;

	const char *name = sleeps_on ? then->activity->name : status.name;

	*thread->activity = (struct activity){
		.name = arena_text(arena, name, strlen(name)),
		.python_name = "",
		.wait = { .verb = "", .object = "" },
	};
	thread->state = sleeps_on ? THREAD_SLEEPING : state_of(status.state);
	thread->switches = sleeps_on ? then->switches : status.sleeps;
	thread->cpu_us = sleeps_on ? then->cpu_us : thread_cpu_us(proc_fd, thread->tid);
	return true;
}

static int compare_threads(const void *a, const void *b)
{
	return array_order(((const struct thread *)a)->tid, ((const struct thread *)b)->tid);
}

static int list_threads(const struct evidence_context *context)
{
	int proc_fd = context->target->proc_fd;
	_cleanup_(closedirp) DIR *tasks = procfs_list(proc_fd, "task");
	struct sample *sample = context->sample;

	if (!tasks)
		return error_code(-errno);
	/* The kernel lists the main thread first, even if it has exited before the others. */
	for (uint32_t tid; procfs_next_number(tasks, &tid);) {
		struct thread thread = { .tid = tid };

		if (sample->thread_count == SAMPLE_THREADS_MAX) {
			evidence_add_gap(context,
					 arena_printf(context->arena, "threads past the first %d",
						      SAMPLE_THREADS_MAX),
					 NULL);
			break;
		}
		if (read_thread(context, &thread) &&
		    !arena_push(context->arena, sample->threads, sample->thread_count, thread))
			return -ENOMEM;
	}
	if (!sample->thread_count)
		return -ESRCH;
	qsort(sample->threads + 1, sample->thread_count - 1, sizeof(struct thread),
	      compare_threads);
	return 0;
}

static void read_counters(const struct target *target, struct sample *sample)
{
	struct procfs_stat stat;
	struct timespec used;
	clockid_t clock;
	char io[512];

	if (!clock_getcpuclockid(target->pid, &clock) && !clock_gettime(clock, &used))
		sample->cpu_us = (used.tv_sec * NS_PER_S + used.tv_nsec) / NS_PER_US;
	file_read_start(target->proc_fd, "io", io, sizeof(io));
	sample->read_bytes = procfs_number_after(io, "rchar:");
	sample->written_bytes = procfs_number_after(io, "wchar:");
	if (!procfs_read_stat(target->proc_fd, 0, &stat))
		sample->reaped_faults = stat.reaped_faults;
}

static int gather(void *state _unused_, const struct evidence_context *context, struct error *err)
{
	struct sample *sample = context->sample;
	int result = list_threads(context);
	bool alive = false;

	if (result && result != -ENOENT && result != -ESRCH)
		return error_set(err, result, "cannot list the threads");

	/* A frozen thread shows as S under cgroup v2 and as D under v1. */
	bool frozen = !result && container_is_frozen(context->target->proc_fd);
	for_each_item(thread, sample->threads, sample->thread_count) {
		alive |= thread->state != THREAD_ZOMBIE;
		if (frozen && (thread->state == THREAD_SLEEPING || thread->state == THREAD_BLOCKED))
			thread->state = THREAD_FROZEN;
	}
	if (!alive)
		return error_say(err, -ESRCH, "the process has exited");
	read_counters(context->target, sample);
	return 0;
}

const struct evidence_source threads_source = { .name = "threads", .gather = gather };
