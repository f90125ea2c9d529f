// SPDX-License-Identifier: MIT
#include "node/agent/watch/watch_client.h"

#include <malloc.h>

#include "base/log.h"
#include "node/agent/watch/timeout_recorder.h"
#include "node/watch/host_monitor.h"

#define TIMEOUT_RECORDERS_MAX 512
#define TICK_MS 2000
#define BLOCKED_NS (5 * NS_PER_S)
#define SILENT_NS (15 * NS_PER_S) /* of a monitor that reads nothing, as when it is frozen */
#define OFFER_INTERVAL_NS (10 * NS_PER_S)
#define OFFERS_MAX 32 /* at one time, so that they leave room in the queue */

struct watch_client {
	struct watch_client_config config;
	struct pool *pool;
	struct arena arena;
	struct watch_order order;
	uv_timer_t *timer;

	struct worker *monitor; /* NULL until the next tick, if it has been lost */
	uint32_t passed_over[WORKERS_MAX];
	uint32_t passed_over_count;
	uint64_t deaths;
	int64_t watched_ns; /* when a monitor was last seen at work */

	struct timeout_recorder *recorders[TIMEOUT_RECORDERS_MAX];
	uint32_t recorder_count;
	struct spool *spool;
	int64_t offered_ns;
};

static int tell(struct watch_client *client, const struct job *job, enum message_kind kind,
		const void *body)
{
	return client->config.events->tell(client->config.context, job->uid, kind, body);
}

static int64_t clock_offset_ns(void *context)
{
	const struct watch_client *client = context;

	return client->config.events->clock_offset_ns(client->config.context);
}

static void offer_timeout_captures(struct watch_client *client)
{
	const struct timeout_capture *timeout_capture;
	uint32_t offers = 0;

	client->offered_ns = clock_monotonic_ns();
	for (uint32_t i = 0; offers < OFFERS_MAX && (timeout_capture = spool_get(client->spool, i));
	     i++)
		offers += !tell(client, &timeout_capture->alarm.job, MESSAGE_TIMEOUT_CAPTURE,
				timeout_capture);
}

static void on_recorded(void *context, const struct timeout_capture *timeout_capture)
{
	struct watch_client *client = context;

	tell(client, &timeout_capture->alarm.job, MESSAGE_TIMEOUT_CAPTURE, timeout_capture);
	if (spool_add(client->spool, timeout_capture) && client->config.logs)
		log_line("there is no memory to keep a capture of job %s",
			 timeout_capture->alarm.job.name);
}

static struct timeout_recorder *find_recorder(const struct watch_client *client,
					      const struct job *job)
{
	for_each_item(recorder, &client->recorders[0], client->recorder_count) {
		if (job_is_same(timeout_recorder_job(*recorder), job))
			return *recorder;
	}
	return NULL;
}

static void add_recorder(struct watch_client *client, const struct job *job)
{
	static const struct timeout_recorder_events events = { on_recorded, clock_offset_ns };
	const struct local_capture_order order = { .job = *job,
						   .host_name = client->config.host_name,
						   .backend = client->order.backend,
						   .omits_job_text = client->order.omits_job_text };

	if (client->recorder_count < TIMEOUT_RECORDERS_MAX &&
	    !timeout_recorder_create(client->pool, &order, &events, client,
				     &client->recorders[client->recorder_count]))
		client->recorder_count++;
	client->config.events->found_job(client->config.context);
}

static void take_alarm(struct watch_client *client, struct alarm *alarm)
{
	alarm->time_ns -= clock_offset_ns(client);
	if (alarm->kind != ALARM_PAUSE_BEGAN && alarm->kind != ALARM_PAUSE_ENDED)
		tell(client, &alarm->job, MESSAGE_ALARM, alarm);
	if (alarm->kind == ALARM_SEEN && !find_recorder(client, &alarm->job))
		add_recorder(client, &alarm->job);

	struct timeout_recorder *recorder = find_recorder(client, &alarm->job);

	if (recorder)
		timeout_recorder_take(recorder, alarm);
	if (alarm->kind == ALARM_TIMEOUT && client->config.logs)
		log_line("a rank of job %s has timed out, by its %s", alarm->job.name,
			 history_trigger_name(alarm->trigger));
}

/* The next host monitor sees again the jobs that are still there. */
static void lose_host_monitor(struct watch_client *client)
{
	client->monitor = NULL;
	for_each_item(recorder, &client->recorders[0], client->recorder_count) {
		struct alarm alarm = { .job = *timeout_recorder_job(*recorder),
				       .time_ns = clock_wall_ns(),
				       .kind = ALARM_ENDED };

		if (!timeout_recorder_has_ended(*recorder))
			take_alarm(client, &alarm);
	}
}

static void on_reply(void *context, enum reply_kind kind, const void *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	struct watch_client *client = context;
	struct alarm alarm;

	if (kind == REPLY_PARTIAL && !codec_decode(&alarm_codec, bytes, size, &arena, NULL, &alarm))
		take_alarm(client, &alarm);
	if (kind < REPLY_RESULT)
		return;
	if (log_count(&client->deaths) && client->config.logs)
		log_line("the worker that keeps watch has died; starting another");
	lose_host_monitor(client);
}

static void start_host_monitor(struct watch_client *client)
{
	const struct task task = { .kind = TASK_WATCH,
				   .watch = &client->order,
				   .uid = client->config.uid,
				   .pids = client->passed_over,
				   .pid_count = client->passed_over_count };

	if (pool_has_spare(client->pool))
		client->monitor = pool_start(client->pool, &task, on_reply, client);
}

static void abandon_host_monitor(struct watch_client *client, uint32_t pid)
{
	if (client->config.logs && pid == HOST_MONITOR_LOGS)
		log_line("reading a log does not return; the logs are no longer followed");
	else if (client->config.logs && pid)
		log_line("reading process %u does not return; watching its job without it", pid);
	if (client->passed_over_count == WORKERS_MAX)
		memmove(client->passed_over, client->passed_over + 1,
			--client->passed_over_count * sizeof(pid));
	client->passed_over[client->passed_over_count++] = pid;
	worker_release(client->monitor);
	lose_host_monitor(client);
}

static void replace_host_monitor(struct watch_client *client)
{
	if (log_count(&client->deaths) && client->config.logs)
		log_line("the worker that keeps watch does not run; starting another");
	worker_release(client->monitor);
	lose_host_monitor(client);
}

bool watch_client_is_failing(const struct watch_client *client)
{
	return clock_monotonic_ns() - client->watched_ns > 2 * SILENT_NS;
}

static void on_tick(uv_timer_t *timer)
{
	struct watch_client *client = timer->data;
	struct worker *monitor = client->monitor;
	int64_t stalled_ns = monitor ? worker_stalled_ns(monitor) : 0;

	if (monitor && stalled_ns < BLOCKED_NS && worker_has_begun(monitor))
		client->watched_ns = clock_monotonic_ns();
	if (monitor && stalled_ns >= BLOCKED_NS && worker_reading(monitor))
		abandon_host_monitor(client, worker_reading(monitor));
	else if (stalled_ns >= SILENT_NS)
		replace_host_monitor(client);
	for (uint32_t i = client->recorder_count; i-- > 0;) {
		struct timeout_recorder **recorder = &client->recorders[i];

		if (!timeout_recorder_has_ended(*recorder) || timeout_recorder_is_busy(*recorder))
			continue;
		timeout_recorder_close(*recorder);
		*recorder = client->recorders[--client->recorder_count];
		malloc_trim(0); /* the job's captures have left holes in the heap */
	}
	if (!client->monitor)
		start_host_monitor(client);
	if (clock_monotonic_ns() - client->offered_ns >= OFFER_INTERVAL_NS)
		offer_timeout_captures(client);
}

void watch_client_greet(struct watch_client *client)
{
	for_each_item(recorder, &client->recorders[0], client->recorder_count) {
		struct alarm alarm = { .job = *timeout_recorder_job(*recorder),
				       .kind = ALARM_SEEN };

		if (timeout_recorder_has_ended(*recorder))
			continue;
		tell(client, &alarm.job, MESSAGE_ALARM, &alarm);
		alarm.kind = ALARM_RECHECK;
		tell(client, &alarm.job, MESSAGE_ALARM, &alarm);
	}
	offer_timeout_captures(client);
}

void watch_client_receive(struct watch_client *client, uint32_t uid, enum message_kind kind,
			  const union message_body *body)
{
	/* Only a hub that was sent a timeout capture knows its ID. */
	if (kind == MESSAGE_TIMEOUT_ACK) {
		spool_remove(client->spool, body->timeout_ack.id);
		return;
	}

	struct timeout_recorder *recorder = find_recorder(client, &body->alarm.job);

	if (recorder && !timeout_recorder_has_ended(recorder) &&
	    body->alarm.kind == ALARM_TIMEOUT && (uid == ANY_USER || uid == body->alarm.job.uid))
		timeout_recorder_take(recorder, &body->alarm);
}

int watch_client_create(struct pool *pool, const struct watch_client_config *config,
			struct error *err, struct watch_client **ret)
{
	struct watch_client *client = calloc(1, sizeof(*client));

	if (!client)
		return error_set(err, -ENOMEM, "cannot start watching");
	client->config = *config;
	client->pool = pool;
	client->arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	client->timer = loop_timer_create(pool_loop(pool), client);

	if (!client->timer || spool_create(pool_loop(pool), config->spool_folder, &client->spool) ||
	    codec_copy(&watch_order_codec, config->order, &client->arena, &client->order)) {
		watch_client_close(client);
		return error_set(err, -ENOMEM, "cannot start watching");
	}
	client->watched_ns = clock_monotonic_ns();
	start_host_monitor(client);
	uv_timer_start(client->timer, on_tick, TICK_MS, TICK_MS);
	*ret = client;
	return 0;
}

void watch_client_close(struct watch_client *client)
{
	if (!client)
		return;
	if (client->monitor)
		worker_release(client->monitor);
	for_each_item(recorder, &client->recorders[0], client->recorder_count)
		timeout_recorder_close(*recorder);
	spool_close(client->spool);
	loop_handle_close(client->timer);
	arena_deinit(&client->arena);
	free(client);
}
