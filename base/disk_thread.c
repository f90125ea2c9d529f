// SPDX-License-Identifier: MIT
#include "base/disk_thread.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/clock.h"

#define OLD_DESCRIPTORS_MAX 65536

struct disk_thread {
	uv_thread_t thread;
	uv_poll_t *wakeup;
	int wakeup_fd;
	uint32_t given_count; /* the loop's, as is the next */
	bool is_overdue;

	uv_mutex_t lock; /* guards the rest */
	uv_cond_t changed;
	struct disk_task *waiting;
	struct disk_task *finished;
	bool is_closing;
};

/* A container's seccomp filter may allow either call. Return: what @fd is now. */
static int drop_other_descriptors(int fd)
{
	const int kept = STDERR_FILENO + 1;

	if (unshare(CLONE_FILES) && close_range(~0U, ~0U, CLOSE_RANGE_UNSHARE))
		return fd;
	dup2(fd, kept);
	/* Not closefrom(), which before Linux 5.9 goes by the main thread's descriptors. */
	if (close_range(kept + 1, ~0U, 0))
		for (int other = MIN(getdtablesize(), OLD_DESCRIPTORS_MAX); --other > kept;)
			close(other);
	return kept;
}

static void work(void *context)
{
	struct disk_thread *thread = context;
	int wakeup_fd = drop_other_descriptors(thread->wakeup_fd);

	uv_mutex_lock(&thread->lock);
	while (!thread->is_closing) {
		struct disk_task *task = thread->waiting;

		if (!task) {
			uv_cond_wait(&thread->changed, &thread->lock);
			continue;
		}
		DL_DELETE(thread->waiting, task);
		uv_mutex_unlock(&thread->lock);
		task->run(task);
		uv_mutex_lock(&thread->lock);
		DL_APPEND(thread->finished, task);
		eventfd_write(wakeup_fd, 1);
	}
	uv_mutex_unlock(&thread->lock);
}

static void report_finished(struct disk_thread *thread)
{
	eventfd_read(thread->wakeup_fd, &(eventfd_t){ 0 });
	uv_mutex_lock(&thread->lock);

	struct disk_task *task = take_ptr(thread->finished);

	uv_mutex_unlock(&thread->lock);
	for (struct disk_task *next; task; task = next) {
		next = task->next;
		thread->given_count--;
		thread->is_overdue = false;
		task->done(task);
	}
}

static void on_wakeup(uv_poll_t *wakeup, int status _unused_, int events _unused_)
{
	report_finished(wakeup->data);
}

void disk_thread_submit(struct disk_thread *thread, struct disk_task *task)
{
	thread->given_count++;
	uv_mutex_lock(&thread->lock);
	DL_APPEND(thread->waiting, task);
	uv_cond_signal(&thread->changed);
	uv_mutex_unlock(&thread->lock);
}

bool disk_thread_is_busy(const struct disk_thread *thread)
{
	return thread->given_count;
}

bool disk_thread_finish(struct disk_thread *thread, int64_t wait_ns)
{
	struct pollfd wakeup = { thread->wakeup_fd, POLLIN, 0 };

	while (thread->given_count) {
		int wait_ms = thread->is_overdue ? 0 : (int)(wait_ns / NS_PER_MS);

		thread->is_overdue = !TEMP_FAILURE_RETRY(poll(&wakeup, 1, wait_ms));
		if (thread->is_overdue)
			return false;
		report_finished(thread);
	}
	return true;
}

int disk_thread_create(uv_loop_t *loop, struct disk_thread **ret)
{
	_cleanup_(freep) struct disk_thread *thread = calloc(1, sizeof(*thread));
	_cleanup_(freep) uv_poll_t *wakeup = malloc(sizeof(*wakeup));
	_cleanup_(closep) int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (!thread || !wakeup || fd < 0)
		return fd < 0 ? error_code(-errno) : -ENOMEM;

	int result = uv_mutex_init(&thread->lock) ?: uv_cond_init(&thread->changed) ?: uv_poll_init(loop, wakeup, fd);

	if (result)
		return result;
	wakeup->data = thread;
	thread->wakeup = take_ptr(wakeup);
	thread->wakeup_fd = fd;
	result = uv_thread_create(&thread->thread, work, thread);
	if (result) {
		loop_handle_close(thread->wakeup);
		return result;
	}
	take_fd(&fd);
	uv_poll_start(thread->wakeup, UV_READABLE, on_wakeup);
	*ret = take_ptr(thread);
	return 0;
}

bool disk_thread_close(struct disk_thread *thread)
{
	if (!thread)
		return true;
	uv_mutex_lock(&thread->lock);
	thread->is_closing = true;
	uv_cond_signal(&thread->changed);
	uv_mutex_unlock(&thread->lock);
	loop_handle_close(thread->wakeup);
	if (thread->given_count)
		return false;
	uv_thread_join(&thread->thread);
	uv_cond_destroy(&thread->changed);
	uv_mutex_destroy(&thread->lock);
	close(thread->wakeup_fd);
	free(thread);
	return true;
}
