// SPDX-License-Identifier: MIT
#include "node/agent/workers/pool.h"

#include <signal.h>

#include "node/process/procfs.h"
#include "protocol/stream.h"

#define WORKERS_RESERVED 8 /* for reads that never block */
#define RELEASED_MAX_NS (10 * NS_PER_S)
#define START_MAX_NS (5 * NS_PER_S)
#define IDLE_MAX_NS (600 * NS_PER_S)
#define IDLE_TICK_MS 10000
#define WORKER_CHILDREN_MAX 32
#define PROGRESS_CPU_NS NS_PER_MS

enum worker_state {
	WORKER_ABSENT,
	WORKER_IDLE,
	WORKER_BUSY,
	WORKER_KILLED, /* until its socket closes, which it may never do */
};

struct worker {
	struct pool *pool;
	struct stream *stream;
	enum worker_state state;
	pool_callback callback; /* NULL once released */
	void *context;
	uint64_t samples;
	int64_t changed_ns;  /* when it became idle, or was released */
	int64_t progress_ns; /* when it was last seen to run */
	int64_t cpu_ns;
	uint32_t beats; /* at @progress_ns */
	bool stalled;
};

struct pool {
	struct spawner *spawner;
	uv_timer_t *timer;
	msgpack_sbuffer out;
	struct worker workers[WORKERS_MAX];
};

static uint32_t index_of(const struct worker *worker)
{
	return worker - worker->pool->workers;
}

static const struct worker_slot *slot_of(const struct worker *worker)
{
	return &worker->pool->spawner->slots[index_of(worker)];
}

uint32_t worker_reading(const struct worker *worker)
{
	return slot_of(worker)->reading;
}

bool worker_has_begun(const struct worker *worker)
{
	return slot_of(worker)->beats;
}

/* One of ours that someone has stopped is continued, since it would watch nothing. */
static bool is_runnable(uint32_t pid, uint32_t parent_pid)
{
	_cleanup_(closep) int proc_fd = procfs_open(pid);
	struct procfs_stat stat;

	if (procfs_read_stat(proc_fd, 0, &stat) || stat.parent_pid != parent_pid)
		return false;
	return stat.state == 'R' || (stat.state == 'T' && !kill((pid_t)pid, SIGCONT));
}

static bool has_run(struct worker *worker)
{
	uint32_t pid = slot_of(worker)->pid, spawner_pid = worker->pool->spawner->pid;
	uint32_t children[WORKER_CHILDREN_MAX];
	struct timespec used;
	clockid_t clock;

	if (!pid)
		return is_runnable(spawner_pid, getpid()) ||
		       clock_monotonic_ns() - worker->changed_ns < START_MAX_NS;
	if (is_runnable(pid, spawner_pid))
		return true;
	if (!clock_getcpuclockid(pid, &clock) && !clock_gettime(clock, &used) &&
	    used.tv_sec * NS_PER_S + used.tv_nsec > worker->cpu_ns + PROGRESS_CPU_NS) {
		worker->cpu_ns = used.tv_sec * NS_PER_S + used.tv_nsec;
		return true;
	}

	size_t count = procfs_list_children(pid, ARRAY_SIZE(children), children);

	for_each_item(child, children, count) {
		if (is_runnable(*child, pid))
			return true;
	}
	return false;
}

static void note_progress(struct worker *worker)
{
	worker->progress_ns = clock_monotonic_ns();
	worker->beats = slot_of(worker)->beats;
	worker->stalled = false;
}

int64_t worker_stalled_ns(struct worker *worker)
{
	if (worker->beats != slot_of(worker)->beats || has_run(worker))
		note_progress(worker);

	int64_t stalled_ns = clock_monotonic_ns() - worker->progress_ns;
	worker->stalled = stalled_ns >= POOL_STALL_NS;
	return stalled_ns;
}

static void kill_worker(struct worker *worker)
{
	worker->state = WORKER_KILLED;
	spawner_kill(worker->pool->spawner, index_of(worker));
}

static void on_tick(uv_timer_t *timer)
{
	struct pool *pool = timer->data;
	int64_t now_ns = clock_monotonic_ns();
	bool watching = false;

	for_each_item(worker, pool->workers, WORKERS_MAX) {
		bool released = worker->state == WORKER_BUSY && !worker->callback;
		int64_t age_ns = now_ns - worker->changed_ns;

		/* An idle worker holds memory, and files that may have been deleted since. */
		if (released
			    ? worker_stalled_ns(worker) >= POOL_STALL_NS || age_ns > RELEASED_MAX_NS
			    : worker->state == WORKER_IDLE && age_ns > IDLE_MAX_NS)
			kill_worker(worker);
		watching |= released;
	}
	uv_timer_start(timer, on_tick, watching ? POOL_TICK_MS : IDLE_TICK_MS, 0);
}

void worker_release(struct worker *worker)
{
	worker->callback = NULL;
	worker->changed_ns = clock_monotonic_ns();
	if (worker->stalled)
		kill_worker(worker);
	else
		uv_timer_start(worker->pool->timer, on_tick, POOL_TICK_MS, 0);
}

static void on_ended(void *context)
{
	struct worker *worker = context;
	struct worker was = *worker;

	kill_worker(worker); /* in case it only closed its socket, or left children */
	stream_close(worker->stream);
	*worker = (struct worker){ .pool = worker->pool };
	if (was.callback)
		was.callback(was.context, REPLY_DIED, NULL, 0);
}

static size_t on_received(void *context, const char *bytes, size_t size)
{
	struct worker *worker = context;
	pool_callback callback = worker->callback;
	struct task_frame frame;

	if (size < sizeof(frame))
		return 0;
	memcpy(&frame, bytes, sizeof(frame));
	if (frame.size > size - sizeof(frame))
		return 0;
	if (worker->state != WORKER_BUSY)
		return size;
	note_progress(worker);
	if (frame.kind >= REPLY_RESULT) {
		worker->state = WORKER_IDLE;
		worker->changed_ns = worker->progress_ns;
		worker->callback = NULL;
	}
	if (callback)
		callback(worker->context, frame.kind, bytes + sizeof(frame), frame.size);
	return sizeof(frame) + frame.size;
}

/*
 * The worker that samples has the symbols, BPF and the probes, and knows which GPU each rank had.
 * So a capture's search goes to it too, and other tasks leave it free.
 */
static struct worker *find_or_spawn(struct pool *pool, bool samples)
{
	static const struct stream_events events = { on_received, on_ended };
	struct worker *best = NULL, *absent = NULL;

	for_each_item(worker, pool->workers, WORKERS_MAX) {
		if (worker->state == WORKER_IDLE &&
		    (!best ||
		     (samples ? worker->samples > best->samples : worker->samples < best->samples)))
			best = worker;
		if (worker->state == WORKER_ABSENT && !absent)
			absent = worker;
	}
	if (best || !absent)
		return best;

	int fd = spawner_start(pool->spawner, index_of(absent));
	if (fd < 0 || stream_create(pool_loop(pool), fd, fd, &events, absent, &absent->stream))
		return NULL;
	absent->state = WORKER_IDLE;
	absent->changed_ns = clock_monotonic_ns();
	return absent;
}

struct worker *pool_start(struct pool *pool, const struct task *task, pool_callback callback,
			  void *context)
{
	struct worker *worker =
		find_or_spawn(pool, task->kind != TASK_JOBS && task->kind != TASK_WATCH);

	msgpack_sbuffer_clear(&pool->out);
	if (!worker || task_frame_append(0, &task_codec, task, &pool->out) ||
	    stream_write(worker->stream, pool->out.data, pool->out.size))
		return NULL;
	worker->state = WORKER_BUSY;
	worker->callback = callback;
	worker->context = context;
	worker->samples += task->kind == TASK_SAMPLE && !task->quick;
	note_progress(worker);
	return worker;
}

bool pool_has_spare(const struct pool *pool)
{
	uint32_t usable = 0;

	for_each_item(worker, pool->workers, WORKERS_MAX)
		usable += worker->state == WORKER_ABSENT || worker->state == WORKER_IDLE;
	return usable > WORKERS_RESERVED;
}

uint32_t pool_blocked_pids(const struct pool *pool, uint32_t *ret)
{
	uint32_t count = 0;

	for_each_item(worker, pool->workers, WORKERS_MAX) {
		if (worker->stalled && worker_reading(worker))
			ret[count++] = worker_reading(worker);
	}
	return count;
}

uv_loop_t *pool_loop(const struct pool *pool)
{
	return pool->timer->loop;
}

int pool_create(uv_loop_t *loop, struct spawner *spawner, struct pool **ret)
{
	_cleanup_(freep) struct pool *pool = calloc(1, sizeof(*pool));

	if (!pool || !(pool->timer = loop_timer_create(loop, pool)))
		return -ENOMEM;
	pool->spawner = spawner;
	for_each_item(worker, pool->workers, WORKERS_MAX)
		worker->pool = pool;
	uv_timer_start(pool->timer, on_tick, IDLE_TICK_MS, 0);
	find_or_spawn(pool, false);
	*ret = take_ptr(pool);
	return 0;
}

void pool_close(struct pool *pool)
{
	if (!pool)
		return;
	for_each_item(worker, pool->workers, WORKERS_MAX)
		stream_close(worker->stream);
	loop_handle_close(pool->timer);
	msgpack_sbuffer_destroy(&pool->out);
	free(pool);
}
