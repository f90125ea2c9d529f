// SPDX-License-Identifier: MIT
#include "base/loop.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"

static void free_handle(uv_handle_t *handle)
{
	free(handle);
}

void loop_handle_close(void *handle)
{
	if (handle)
		uv_close(handle, free_handle);
}

uv_timer_t *loop_timer_create(uv_loop_t *loop, void *data)
{
	uv_timer_t *timer = malloc(sizeof(*timer));

	if (timer) {
		uv_timer_init(loop, timer);
		timer->data = data;
	}
	return timer;
}

void loop_timer_start_at(uv_timer_t *timer, uv_timer_cb callback, int64_t due_ns)
{
	uv_update_time(timer->loop);

	/* The loop's time is CLOCK_MONOTONIC rounded down, so rounding up is never early. */
	int64_t wait_ms = (due_ns + NS_PER_MS - 1) / NS_PER_MS - (int64_t)uv_now(timer->loop);
	uv_timer_start(timer, callback, due_ns > clock_monotonic_ns() ? wait_ms : 0, 0);
}

int loop_init(uv_loop_t *loop, struct error *err)
{
	int result = uv_loop_init(loop);

	signal(SIGPIPE, SIG_IGN);
	return result ? error_set(err, result, "cannot start an event loop") : 0;
}

void loop_deinit(uv_loop_t *loop)
{
	/* The first turn does nothing if uv_stop() was called after the loop had stopped. */
	for (int turn = 0; turn < 4 && uv_loop_close(loop); turn++)
		uv_run(loop, UV_RUN_NOWAIT);
}

static void on_signal(uv_signal_t *handle, int number)
{
	*(int *)handle->data = number;
	uv_stop(handle->loop);
}

int loop_run_until_signal(uv_loop_t *loop)
{
	static const int numbers[] = { SIGINT, SIGTERM };
	uv_signal_t *handles[ARRAY_SIZE(numbers)];
	int caught = 0;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		handles[i] = malloc(sizeof(*handles[i]));
		if (!handles[i])
			continue;
		uv_signal_init(loop, handles[i]);
		handles[i]->data = &caught;
		uv_signal_start(handles[i], on_signal, numbers[i]);
	}
	uv_run(loop, UV_RUN_DEFAULT);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		loop_handle_close(handles[i]);
	return caught;
}

uint64_t loop_raise_descriptor_limit(void)
{
	struct rlimit limit = { 0 };

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	return limit.rlim_cur;
}

void loop_ignore_warning_signals(void)
{
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	signal(SIGXCPU, SIG_IGN);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		signal(number, SIG_IGN);
}
