// SPDX-License-Identifier: MIT
#include "coordinator/watch/cluster_watch.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/index.h"
#include "base/log.h"
#include "coordinator/watch/history_tasks.h"
#include "coordinator/watch/incident.h"
#include "coordinator/watch/job_watch.h"
#include "coordinator/watch/leftovers.h"
#include "coordinator/watch/text_removal.h"

#define TICK_MS 250
#define JOB_WATCHES_MAX LISTING_JOBS_MAX
#define INBOX_BYTES_MAX (1ULL << 30)
#define MEMORY_HISTORY_BYTES_MAX (64 << 20)
#define PRUNE_INTERVAL_NS (60 * NS_PER_S)
#define SEEN_BYTES_MAX (64 << 20)
#define LOAD_RETRY_NS (5 * NS_PER_S)
#define ORDER_INTERVAL_NS (5 * NS_PER_S)

struct capture_batch {
	struct arena arena;
	struct stored_timeout_capture *records;
	uint32_t count;
};

#define BATCH_INIT ((struct capture_batch){ .arena = ARENA_INIT(INBOX_BYTES_MAX) })

struct cluster_watch {
	struct watch_context shared;
	const struct watch_order *order;
	uv_timer_t *timer;
	msgpack_sbuffer out;
	int64_t pruned_ns;
	int64_t ordered_ns;
	uint32_t ordered_count;

	struct job_watch **job_watches;
	size_t job_watch_capacity;
	uint32_t job_watch_count;
	uint64_t jobs_ever;
	bool has_job_ended;
	bool has_unwatched;
	bool is_closing; /* the loop still runs, for the last notifications */

	/* Timeout captures wait for the next tick, so that a thousand hosts share one write. */
	struct capture_batch inbox;
	struct capture_batch storing; /* being written, unless it is empty */
	struct history_task task;
	/* The IDs of those that have come, since agents repeat them until the disk works. */
	struct index seen;
	struct arena seen_arena;

	/* The history's thread has @leftovers while @loading has a `run`. */
	struct history_task loading;
	struct leftovers leftovers;
	int64_t load_due_ns; /* 0 once they have been loaded */
};

static struct host_table *host_table_of(const struct cluster_watch *watch)
{
	return &hub_get_state(watch->shared.hub)->host_table;
}

/* To @only, or for NULL to every host that is up. */
static void send_to(struct cluster_watch *watch, struct node *only, enum message_kind kind,
		    const void *body)
{
	if (message_encode(kind, 0, body, &watch->out))
		return;
	if (only) {
		host_table_send(host_table_of(watch), only, &watch->out);
		return;
	}
	for_each_node(node, host_table_of(watch))
	{
		if (node->state == NODE_UP)
			host_table_send(host_table_of(watch), node, &watch->out);
	}
}

static struct job_watch *find_job_watch(const struct cluster_watch *watch, const struct job *job)
{
	for_each_item(job_watch, watch->job_watches, watch->job_watch_count) {
		if (job_is_same(job_watch_job(*job_watch), job))
			return *job_watch;
	}
	return NULL;
}

/* `hangdx watch` takes up only the incidents of its own jobs, and each of them once. */
static void resume_own(struct cluster_watch *watch, struct job_watch *job_watch)
{
	const struct leftovers *left = &watch->leftovers;

	for (uint32_t i = 0; !watch->load_due_ns && i < left->open.entry_count; i++) {
		struct history_entry *entry = &left->open.entries[i];

		if (entry->state != INCIDENT_OPEN ||
		    !job_is_same(&entry->job, job_watch_job(job_watch)))
			continue;
		log_line("taking up incident %" PRIu64 ", which an earlier watch left open",
			 entry->id);
		notifier_resume(watch->shared.notifier, entry);
		job_watch_resume(job_watch, entry, &left->sights[i]);
		if (leftovers_owe(left, entry))
			incident_notify_again(&watch->shared, entry, true);
		entry->state = INCIDENT_NONE;
	}
}

static struct job_watch *job_watch_for(struct cluster_watch *watch, const struct job *job)
{
	struct job_watch *found = find_job_watch(watch, job);

	if (found)
		return found;
	if (watch->job_watch_count == JOB_WATCHES_MAX ||
	    array_reserve(watch->job_watches, watch->job_watch_capacity,
			  watch->job_watch_count + 1) ||
	    job_watch_create(&watch->shared, job, &watch->job_watches[watch->job_watch_count]))
		return NULL;
	if (watch->order) {
		log_line("watching job %s, of %u ranks", job->id, job->world_size);
		resume_own(watch, watch->job_watches[watch->job_watch_count]);
	}
	watch->jobs_ever++;
	return watch->job_watches[watch->job_watch_count++];
}

static int check_alarm(const struct alarm *alarm, struct error *err)
{
	if (!*alarm->job.name || alarm->job.uid == ANY_USER || alarm->job.world_size > RANKS_MAX ||
	    alarm->time_ns < 0 || alarm->time_ns > TIME_MAX_NS - NS_PER_S * 3600)
		return error_say(err, -EBADMSG, "an alarm has an invalid job or time");
	return 0;
}

static int take_alarm(struct cluster_watch *watch, const struct alarm *alarm, struct error *err)
{
	if (check_alarm(alarm, err))
		return err->code;
	if (alarm->kind == ALARM_UNWATCHED) {
		if (watch->order && !watch->has_unwatched)
			log_line("job %s is not watched, since its ranks have HANGDX_WATCH=0",
				 alarm->job.id);
		watch->has_unwatched = true;
		return 0;
	}

	struct job_watch *job_watch = job_watch_for(watch, &alarm->job);

	/* To all, since the list of the job's hosts may be stale, and there is no time to ask. */
	if (job_watch && job_watch_take_alarm(job_watch, alarm))
		send_to(watch, NULL, MESSAGE_TIMEOUT_NOTICE, alarm);
	return 0;
}

static void take_new_capture(struct cluster_watch *watch,
			     const struct stored_timeout_capture *record)
{
	const struct alarm *alarm = &record->timeout_capture.alarm;

	if (index_find(&watch->seen, record->timeout_capture.id) != INDEX_NONE)
		return;
	if (index_add(&watch->seen, &watch->seen_arena, record->timeout_capture.id) == INDEX_NONE) {
		index_deinit(&watch->seen);
		arena_deinit(&watch->seen_arena);
		watch->seen_arena = ARENA_INIT(SEEN_BYTES_MAX);
	}

	struct job_watch *job_watch = job_watch_for(watch, &alarm->job);

	if (!job_watch)
		return;
	/* Its alarm may have been lost, while the job's other hosts can still be asked. */
	if (alarm->kind == ALARM_TIMEOUT && clock_wall_ns() - alarm->time_ns < TIMEOUT_ECHO_NS &&
	    job_watch_take_alarm(job_watch, alarm))
		send_to(watch, NULL, MESSAGE_TIMEOUT_NOTICE, alarm);
	job_watch_keep_timeout_capture(job_watch, record);
}

static int take_timeout_capture(struct cluster_watch *watch, const struct node *node,
				const struct timeout_capture *timeout_capture, struct error *err)
{
	struct capture_batch *inbox = &watch->inbox;
	struct stored_timeout_capture record = { 0 };

	if (check_alarm(&timeout_capture->alarm, err))
		return err->code;
	for_each_item(waiting, inbox->records, inbox->count) {
		if (waiting->timeout_capture.id == timeout_capture->id)
			return 0;
	}
	/* One that finds no room is not acknowledged, so its host sends it again. */
	record.host = arena_printf(&inbox->arena, "%s", node->name);
	if (codec_copy(&timeout_capture_codec, timeout_capture, &inbox->arena,
		       &record.timeout_capture))
		return 0;
	if (watch->shared.settings->omits_job_text)
		text_removal_apply(&record.timeout_capture, &inbox->arena);
	arena_push(&inbox->arena, inbox->records, inbox->count, record);
	take_new_capture(watch, &record);
	return 0;
}

static int on_told(void *context, struct node *node, const struct message *message,
		   struct error *err)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(MESSAGE_DECODED_MAX);
	union message_body body;
	int result = message_decode(message, &arena, err, &body);

	if (result || ((struct cluster_watch *)context)->is_closing)
		return result;
	return message->kind == MESSAGE_ALARM
		       ? take_alarm(context, &body.alarm, err)
		       : take_timeout_capture(context, node, &body.timeout_capture, err);
}

static struct history_query *on_history_query(void *context, const struct query *query,
					      uint32_t uid, hub_callback callback,
					      void *callback_context)
{
	return history_tasks_query(&((struct cluster_watch *)context)->shared, query, uid, callback,
				   callback_context);
}

static void fill_patience(void *context, const struct job *job, struct patience *patience)
{
	const struct cluster_watch *watch = context;
	struct job_watch *job_watch = job->name ? find_job_watch(watch, job) : NULL;

	patience->base_ns = patience->base_ns ?: watch->shared.settings->patience_ns;
	if (job_watch && !patience->pause_count)
		job_watch_fill_pauses(job_watch, patience);
}

static void on_notified(void *context, uint64_t id)
{
	history_tasks_mark_notified(context, id);
}

/* One that is not on the disk is merged from its job's copy, and its agent has to send it again. */
static void acknowledge(struct cluster_watch *watch, const struct stored_timeout_capture *record,
			bool is_stored)
{
	const struct alarm *alarm = &record->timeout_capture.alarm;
	struct node *node = host_table_find(host_table_of(watch), record->host);
	struct job_watch *job_watch = record->is_new ? job_watch_for(watch, &alarm->job)
						     : find_job_watch(watch, &alarm->job);

	if (node && is_stored)
		send_to(watch, node, MESSAGE_TIMEOUT_ACK,
			&(struct timeout_ack){ record->timeout_capture.id });
	if (job_watch && is_stored)
		job_watch_take_timeout_capture(job_watch, &record->timeout_capture);
}

static int store_timeout_captures(void *context, struct history *history, struct error *err)
{
	struct cluster_watch *watch = context;
	struct capture_batch *storing = &watch->storing;

	return history_add_timeout_captures(history, storing->records, storing->count, err);
}

static void on_filed(void *context, bool has_succeeded)
{
	struct cluster_watch *watch = context;

	for_each_item(record, watch->storing.records, watch->storing.count)
		acknowledge(watch, record, has_succeeded);
	arena_deinit(&watch->storing.arena);
	watch->storing = BATCH_INIT;
}

static void empty_inbox(struct cluster_watch *watch)
{
	if (!watch->inbox.count || watch->storing.count)
		return;
	watch->storing = watch->inbox;
	watch->inbox = BATCH_INIT;
	watch->task = (struct history_task){ .run = store_timeout_captures,
					     .done = on_filed,
					     .context = watch };
	history_thread_submit(watch->shared.history_thread, &watch->task);
}

/* An agent that already watches ignores it. */
static void repeat_order(struct cluster_watch *watch)
{
	uint32_t count = 0;

	for_each_node(node, host_table_of(watch)) count += node->state == NODE_UP;
	if (count == watch->ordered_count &&
	    clock_monotonic_ns() - watch->ordered_ns < ORDER_INTERVAL_NS)
		return;
	send_to(watch, NULL, MESSAGE_WATCH, watch->order);
	watch->ordered_count = count;
	watch->ordered_ns = clock_monotonic_ns();
}

static int load_leftovers(void *context, struct history *history, struct error *err)
{
	struct cluster_watch *watch = context;

	arena_deinit(&watch->leftovers.arena);
	return leftovers_load(history, watch->order, err, &watch->leftovers);
}

static void resume_all(struct cluster_watch *watch)
{
	const struct leftovers *left = &watch->leftovers;
	struct job_watch *job_watch;

	for (uint32_t i = 0; i < left->open.entry_count; i++) {
		notifier_resume(watch->shared.notifier, &left->open.entries[i]);
		if ((job_watch = job_watch_for(watch, &left->open.entries[i].job)))
			job_watch_resume(job_watch, &left->open.entries[i], &left->sights[i]);
	}
	for_each_item(entry, left->owed.entries, left->owed.entry_count)
		incident_notify_again(&watch->shared, entry, true);
	for_each_item(entry, left->owed_ends.entries, left->owed_ends.entry_count)
		incident_notify_again(&watch->shared, entry, false);
	for_each_item(record, left->pending, left->pending_count) {
		if ((job_watch = job_watch_for(watch, &record->timeout_capture.alarm.job)))
			job_watch_take_timeout_capture(job_watch, &record->timeout_capture);
	}
}

static void on_loaded(void *context, bool has_succeeded)
{
	struct cluster_watch *watch = context;

	watch->loading.run = NULL;
	watch->load_due_ns = has_succeeded ? 0 : clock_monotonic_ns() + LOAD_RETRY_NS;
	if (has_succeeded && !watch->order)
		resume_all(watch);
	for_each_item(job_watch, watch->job_watches, watch->order ? watch->job_watch_count : 0)
		resume_own(watch, *job_watch);
}

static void start_loading(struct cluster_watch *watch)
{
	if (!watch->load_due_ns || watch->loading.run || clock_monotonic_ns() < watch->load_due_ns)
		return;
	watch->loading =
		(struct history_task){ .run = load_leftovers, .done = on_loaded, .context = watch };
	history_thread_submit(watch->shared.history_thread, &watch->loading);
}

static void on_tick(uv_timer_t *timer)
{
	struct cluster_watch *watch = timer->data;

	if (watch->order)
		repeat_order(watch);
	start_loading(watch);
	empty_inbox(watch);
	for (uint32_t i = watch->job_watch_count; i-- > 0;) {
		if (job_watch_advance(watch->job_watches[i]))
			continue;
		job_watch_close(watch->job_watches[i]);
		watch->job_watches[i] = watch->job_watches[--watch->job_watch_count];
	}
	incidents_advance(&watch->shared);
	history_tasks_mark_again(&watch->shared, clock_monotonic_ns());
	if (clock_monotonic_ns() - watch->pruned_ns < PRUNE_INTERVAL_NS)
		return;
	watch->pruned_ns = clock_monotonic_ns();
	history_tasks_prune(&watch->shared);
}

int cluster_watch_create(struct hub *hub, const char *folder, const struct watch_settings *settings,
			 const struct watch_order *order, struct error *err,
			 struct cluster_watch **ret)
{
	static const struct hub_observer observer = { on_told, on_history_query,
						      history_tasks_cancel, fill_patience };
	uv_loop_t *loop = hub_get_state(hub)->loop;
	struct history_limits limits = settings->limits;
	struct cluster_watch *watch = malloc(sizeof(*watch));
	uint64_t writer;

	if (!watch)
		return error_set(err, -ENOMEM, "cannot start watching");
	*watch = (struct cluster_watch){ .shared = { .settings = settings, .hub = hub },
					 .order = order,
					 .timer = loop_timer_create(loop, watch),
					 .inbox = BATCH_INIT,
					 .seen_arena = ARENA_INIT(SEEN_BYTES_MAX),
					 .load_due_ns = 1 };
	limits.bytes = folder ? limits.bytes : MIN(limits.bytes, MEMORY_HISTORY_BYTES_MAX);

	if (getrandom(&writer, sizeof(writer), GRND_NONBLOCK) < 0)
		writer = clock_wall_ns();

	int result = !watch->timer ? -ENOMEM : history_thread_create(loop, folder, &limits, writer | 1, &watch->shared.history_thread) ?:
	     notifier_create(loop, &settings->notifier, on_notified, &watch->shared, &watch->shared.notifier);

	if (result) {
		cluster_watch_close(watch);
		return error_set(err, result, "cannot start watching");
	}
	start_loading(watch);
	hub_observe(hub, &observer, watch);
	uv_timer_start(watch->timer, on_tick, 0, TICK_MS);
	*ret = watch;
	return 0;
}

/* A scheduler ends `hangdx watch` just after its job, and no later run takes up what it leaves. */
static void finish(struct cluster_watch *watch)
{
	struct watch_context *shared = &watch->shared;

	empty_inbox(watch);
	history_thread_finish(shared->history_thread);
	for_each_item(job_watch, watch->job_watches, watch->job_watch_count)
		job_watch_merge_now(*job_watch);
	history_thread_finish(shared->history_thread);
	for_each_item(job_watch, watch->job_watches, watch->job_watch_count)
		job_watch_merge_kept(*job_watch);
	for (struct incident *incident = NULL; (incident = incidents_next(shared, incident));)
		incident_close(incident,
			       watch->has_job_ended ? INCIDENT_ENDED : INCIDENT_UNWATCHED);
}

void cluster_watch_note_end(struct cluster_watch *watch)
{
	watch->has_job_ended = true;
}

void cluster_watch_close(struct cluster_watch *watch)
{
	if (!watch)
		return;
	watch->is_closing = true;
	loop_handle_close(watch->timer);
	if (watch->shared.notifier) {
		history_thread_finish(watch->shared.history_thread);
		if (watch->order)
			finish(watch);
		for_each_item(job_watch, watch->job_watches, watch->job_watch_count)
			job_watch_stop(*job_watch);
		incidents_finish(&watch->shared);
		notifier_finish(watch->shared.notifier);
		history_tasks_mark_again(&watch->shared, INT64_MAX);
		history_thread_finish(watch->shared.history_thread);
	}
	hub_observe(watch->shared.hub, NULL, NULL);
	if (!history_thread_close(watch->shared.history_thread)) {
		log_line("the history's disk does not answer; ending without it");
		notifier_close(watch->shared.notifier);
		return;
	}
	notifier_close(watch->shared.notifier);
	for_each_item(job_watch, watch->job_watches, watch->job_watch_count)
		job_watch_close(*job_watch);
	arena_deinit(&watch->leftovers.arena);
	arena_deinit(&watch->seen_arena);
	arena_deinit(&watch->inbox.arena);
	msgpack_sbuffer_destroy(&watch->out);
	free(watch->job_watches);
	free(watch);
}

uint32_t cluster_watch_job_count(const struct cluster_watch *watch)
{
	uint32_t count = 0;

	for_each_item(job_watch, watch->job_watches, watch->job_watch_count)
		count += !job_watch_needs_only_disk(*job_watch);
	return count;
}

bool cluster_watch_has_unwatched(const struct cluster_watch *watch)
{
	return watch->has_unwatched;
}

uint64_t cluster_watch_jobs_ever(const struct cluster_watch *watch)
{
	return watch->jobs_ever;
}

bool cluster_watch_is_notifying(const struct cluster_watch *watch)
{
	return incidents_await_notification(&watch->shared) ||
	       notifier_is_busy(watch->shared.notifier);
}
