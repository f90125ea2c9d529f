// SPDX-License-Identifier: MIT
#include "node/agent/threads.h"

#include <fcntl.h>
#include <limits.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "node/process/target.h"

#define STATUS_SIZE_MAX (1 << 20) /* it lists every group of the user */
#define STAT_UTIME_FIELD 14
#define TASK_PATH_MAX 64
#define CGROUP_ROOT "/sys/fs/cgroup"

static const char *value_of(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) : "";
}

static uint64_t number_of(const char *text, const char *key)
{
	return strtoull(value_of(text, key), NULL, 10);
}

static enum thread_state state_of(char letter)
{
	static const uint8_t states[] = {
		['R'] = THREAD_RUNNING, ['S'] = THREAD_SLEEPING, ['I'] = THREAD_SLEEPING,
		['D'] = THREAD_BLOCKED, ['T'] = THREAD_STOPPED,	 ['t'] = THREAD_TRACED,
		['Z'] = THREAD_ZOMBIE,	['X'] = THREAD_ZOMBIE,
	};

	return (unsigned char)letter < ARRAY_SIZE(states) ? states[(unsigned char)letter] : 0;
}

static ssize_t read_task_file(int tasks_fd, uint32_t tid, const char *name, char *text, size_t size)
{
	char path[TASK_PATH_MAX];

	snprintf(path, sizeof(path), "%u/%s", tid, name);
	return file_read_start(tasks_fd, path, text, size);
}

/* `schedstat` counts nanoseconds, but a kernel may lack it; `stat` counts ticks of 10 ms. */
static uint64_t thread_cpu_us(int tasks_fd, uint32_t tid)
{
	char text[1024];

	if (read_task_file(tasks_fd, tid, "schedstat", text, sizeof(text)) > 0 && text[0] != '0')
		return strtoull(text, NULL, 10) / NS_PER_US;
	read_task_file(tasks_fd, tid, "stat", text, sizeof(text));

	char *at = strrchr(text, ')');
	for (int field = 2; at && field < STAT_UTIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;

	uint64_t ticks = strtoull(at, &at, 10);
	return (ticks + strtoull(at, NULL, 10)) * (NS_PER_S / NS_PER_US) / sysconf(_SC_CLK_TCK);
}

static bool read_thread(int tasks_fd, struct arena *arena, struct thread *thread)
{
	_cleanup_(freep) char *status = NULL;
	char path[TASK_PATH_MAX];

	snprintf(path, sizeof(path), "%u/status", thread->tid);
	thread->activity = arena_new(arena, struct activity, 1);
	if (!thread->activity || file_read(tasks_fd, path, STATUS_SIZE_MAX, &status, NULL))
		return false;

	const char *name = value_of(status, "Name:\t");
	*thread->activity = (struct activity){
		.name = arena_text(arena, name, strcspn(name, "\n")),
		.python_name = "",
		.wait = { .verb = "", .object = "" },
	};
	thread->state = state_of(*value_of(status, "\nState:\t"));
	thread->switches = number_of(status, "\nvoluntary_ctxt_switches:");
	thread->cpu_us = thread_cpu_us(tasks_fd, thread->tid);
	return true;
}

static int compare_threads(const void *a, const void *b)
{
	return array_order(((const struct thread *)a)->tid, ((const struct thread *)b)->tid);
}

static int list_threads(const struct evidence_context *context)
{
	_cleanup_(closep) int fd = openat(context->target->proc_fd, "task", O_RDONLY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
	struct sample *sample = context->sample;

	if (!tasks)
		return error_code(-errno);
	take_fd(&fd);
	/* The kernel lists the main thread first, even if it has exited before the others. */
	for (const struct dirent *entry; (entry = readdir(tasks));) {
		struct thread thread = { .tid = strtoul(entry->d_name, NULL, 10) };

		if (sample->thread_count == SAMPLE_THREADS_MAX) {
			sample_add_gap(sample, context->arena,
				       arena_printf(context->arena, "threads past the first %d",
						    SAMPLE_THREADS_MAX),
				       NULL);
			break;
		}
		if (!thread.tid || !read_thread(dirfd(tasks), context->arena, &thread))
			continue;

		struct thread *added =
			arena_append(context->arena, sample->threads, sample->thread_count);
		if (!added)
			return -ENOMEM;
		*added = thread;
	}
	if (!sample->thread_count)
		return -ESRCH;
	qsort(sample->threads + 1, sample->thread_count - 1, sizeof(struct thread),
	      compare_threads);
	return 0;
}

static bool cgroup_says(const char *mount, const char *group, const char *file, const char *word)
{
	char path[PATH_MAX], text[128];

	snprintf(path, sizeof(path), "%s%.*s/%s", mount, (int)strcspn(group, "\n"), group, file);
	return *group && file_read_start(AT_FDCWD, path, text, sizeof(text)) > 0 &&
	       strstr(text, word);
}

/* A frozen thread shows as S under cgroup v2 and as D under v1. */
static bool is_frozen(const struct target *target)
{
	char groups[4096] = "\n";

	if (file_read_start(target->proc_fd, "cgroup", groups + 1, sizeof(groups) - 1) <= 0)
		return false;

	const char *unified = value_of(groups, "\n0::");
	return cgroup_says(CGROUP_ROOT, unified, "cgroup.events", "frozen 1") ||
	       cgroup_says(CGROUP_ROOT "/unified", unified, "cgroup.events", "frozen 1") ||
	       cgroup_says(CGROUP_ROOT "/freezer", value_of(groups, ":freezer:"), "freezer.state",
			   "FROZEN");
}

static void read_counters(const struct target *target, struct sample *sample)
{
	struct timespec used;
	clockid_t clock;
	char io[512];

	if (!clock_getcpuclockid(target->pid, &clock) && !clock_gettime(clock, &used))
		sample->cpu_us = (used.tv_sec * NS_PER_S + used.tv_nsec) / NS_PER_US;
	file_read_start(target->proc_fd, "io", io, sizeof(io));
	sample->read_bytes = number_of(io, "rchar:");
	sample->written_bytes = number_of(io, "wchar:");
}

static int gather(void *state _unused_, const struct evidence_context *context, struct error *err)
{
	struct sample *sample = context->sample;
	int result = list_threads(context);
	bool alive = false;

	if (result && result != -ENOENT && result != -ESRCH)
		return error_set(err, result, "cannot list the threads");

	bool frozen = !result && is_frozen(context->target);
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
