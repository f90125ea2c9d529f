// SPDX-License-Identifier: MIT
#include "coordinator/watch/job_watch.h"

#include <sys/param.h>

#include "coordinator/watch/history_tasks.h"
#include "coordinator/watch/incident.h"
#include "coordinator/watch/stall_tracker.h"
#include "coordinator/watch/timeout_incident.h"

#define JOB_BYTES_MAX (1 << 20)
#define SNAPSHOTS_AT_ONCE_MAX 64 /* at one time, over all jobs; further ones wait */
#define CHECKS_AT_ONCE_MAX 32	 /* no periodic snapshot starts while there are so many */
#define SAMPLES_MAX 8		 /* under way or waiting for the disk, over all jobs */
#define SNAPSHOT_NS (5 * NS_PER_S)
#define SAMPLE_WINDOW_NS NS_PER_S	     /* of one that stands in for a periodic snapshot */
#define SAMPLE_CHECKS_MIN_NS (10 * NS_PER_S) /* more frequent ones have a single round */
#define SAMPLE_WAIT_NS (3 * NS_PER_S)	     /* by a periodic snapshot, for a sample under way */
#define RETRY_NS (5 * NS_PER_S)
#define CHECK_INTERVAL_MIN_NS (5 * NS_PER_S)
#define CHECK_INTERVAL_MAX_NS (60 * NS_PER_S)
#define ABSENCE_RETRY_NS (30 * NS_PER_S)
#define ABSENCE_MAX_NS (600 * NS_PER_S)
#define TIMEOUT_CAPTURE_WAIT_NS (8 * NS_PER_S)
#define TIMEOUT_CAPTURE_REST_NS NS_PER_S /* between merges, while late captures arrive */
#define DISK_WAIT_NS (3 * NS_PER_S)	 /* for a merge by the history */
#define KEPT_BYTES_MAX (1ULL << 30)
#define DYING_NS (10 * NS_PER_S) /* after a timeout, a look would show only the job's death */

/* Times are on the monotonic clock unless they say otherwise. One that is due is 0 for never. */
struct job_watch {
	struct watch_context *shared;
	struct arena arena;
	struct job job;
	bool is_gone;
	bool has_heard_end;
	bool has_resumed;	  /* an incident, and no look has confirmed it yet */
	const char *resumed_host; /* of that incident, or NULL */
	int64_t absent_ns;

	struct hub_request *sample;
	int64_t sample_due_ns;

	struct hub_request *snapshot;
	int64_t snapshot_due_ns;
	int64_t check_due_ns; /* of a snapshot that nothing has called for */
	struct stall_tracker stalls;

	int64_t timed_out_ns;
	int64_t merge_due_ns;
	int64_t merge_wall_ns;	/* what it is about */
	int64_t merged_wall_ns; /* of the last timeout that the history has merged */
	uint32_t merge_count;	/* under way */
	uint32_t captured_ranks;

	/* Copies of its newest timeout captures, in case the history does not merge them in time.
	 */
	struct kept_captures {
		struct arena arena;
		struct stored_timeout_capture *records;
		uint32_t count;
		uint32_t rank_count;
		int64_t due_ns;
	} kept;
};

static void make_due_by(int64_t *due_ns, int64_t span_ns)
{
	int64_t wanted_ns = clock_monotonic_ns() + MAX(span_ns, 0);

	*due_ns = *due_ns ? MIN(*due_ns, wanted_ns) : wanted_ns;
}

static bool is_due(int64_t due_ns)
{
	return due_ns && clock_monotonic_ns() >= due_ns;
}

static void cancel(struct hub_request **request, uint32_t *count)
{
	*count -= *request != NULL;
	hub_cancel(take_ptr(*request));
}

/*
 * Agents do not notice every hang: hosts can finish operations while their GPUs are stuck, and a
 * loop can count its polls. So each job is also looked at twice within its patience.
 */
static void plan_check(struct job_watch *watch)
{
	int64_t patience_ns = watch->job.patience_ns ?: watch->shared->settings->patience_ns;

	watch->check_due_ns =
		clock_monotonic_ns() +
		MIN(MAX(patience_ns / 2, CHECK_INTERVAL_MIN_NS), CHECK_INTERVAL_MAX_NS);
}

static struct incident *open_incident(const struct job_watch *watch)
{
	return incident_of(watch->shared, &watch->job);
}

static bool awaits_merge(const struct job_watch *watch)
{
	return watch->merge_due_ns || watch->merge_count || watch->kept.count;
}

static bool has_lost_hosts(const struct job_watch *watch)
{
	const struct host_table *host_table = &hub_get_state(watch->shared->hub)->host_table;

	/* A coordinator that has restarted knows only the hosts that have dialled since. */
	if (watch->has_resumed && watch->resumed_host &&
	    !host_table_find(host_table, watch->resumed_host))
		return true;
	for_each_node(node, host_table)
	{
		if (node->state != NODE_UP && (!node->has_left || node->job_count))
			return true;
	}
	return false;
}

/* A job that is not found may only be on hosts that do not answer. */
static void take_failure(struct job_watch *watch, const struct error *err)
{
	bool is_absent = err->code == -ENOENT || err->code == -EHOSTUNREACH;
	int64_t now_ns = clock_monotonic_ns();

	watch->absent_ns = is_absent ? watch->absent_ns ?: now_ns : 0;
	if (is_absent &&
	    (now_ns - watch->absent_ns > ABSENCE_MAX_NS ||
	     (err->code == -ENOENT && (watch->has_heard_end || !has_lost_hosts(watch))))) {
		incident_close(open_incident(watch), INCIDENT_ENDED);
		stall_tracker_forget(&watch->stalls);
		watch->is_gone = true;
		watch->snapshot_due_ns = 0;
	} else {
		make_due_by(&watch->snapshot_due_ns,
			    watch->absent_ns ? ABSENCE_RETRY_NS : RETRY_NS);
	}
}

static void take_verdict(struct job_watch *watch, struct query_result *answer)
{
	const struct watch_settings *settings = watch->shared->settings;
	struct incident *incident = open_incident(watch);
	struct stall_decision decision =
		stall_tracker_decide(&watch->stalls, incident ? incident_entry(incident) : NULL,
				     answer->capture, answer->verdict, clock_monotonic_ns());

	watch->absent_ns = 0;
	if (decision.closing)
		incident_close(take_ptr(incident), decision.closing);
	if (watch->has_resumed && incident && incident_entry(incident)->raised_ns &&
	    !decision.should_notify && settings->raised)
		settings->raised(settings->context, incident_entry(incident), answer->capture,
				 answer->verdict);
	watch->has_resumed = false;
	if (decision.should_store && !incident)
		incident = incident_create(watch->shared,
					   &(struct history_entry){ .trigger = TRIGGER_STALL });
	if (decision.should_store && incident)
		incident_record(incident, &answer->capture, &answer->verdict);
	if (decision.should_notify && incident)
		incident_notify(incident);
	/* The alarms of the job's other hosts came during this look, and were about this stall. */
	if (!decision.may_have_changed && !watch->has_heard_end)
		watch->snapshot_due_ns = 0;
	if (decision.wait_ns <= CHECK_INTERVAL_MAX_NS)
		make_due_by(&watch->snapshot_due_ns, decision.wait_ns);
}

static void on_looked(void *context, struct query_result *answer)
{
	struct job_watch *watch = context;

	watch->snapshot = NULL;
	watch->shared->snapshot_count--;
	plan_check(watch);
	if (answer->error.code)
		take_failure(watch, &answer->error);
	else
		take_verdict(watch, answer);
	query_result_deinit(answer);
}

/*
 * A sample's second round serves only to show that all ranks move. The periodic snapshot, which
 * costs several times as much, is then needless.
 */
static void take_second_round(struct job_watch *watch, struct query_result *answer)
{
	if (answer->verdict && answer->verdict->all_move && !open_incident(watch) &&
	    !stall_tracker_has_news(&watch->stalls))
		plan_check(watch);
	verdict_destroy(take_ptr(answer->verdict));
	capture_keep_first_round(answer->capture);
}

static void on_sampled(void *context, struct query_result *answer)
{
	struct job_watch *watch = context;

	watch->sample = NULL;
	watch->shared->sample_count--;
	if (!answer->error.code) {
		take_second_round(watch, answer);
		history_tasks_add_sample(watch->shared, &answer->capture);
	} else if (!watch->absent_ns) {
		make_due_by(&watch->snapshot_due_ns, 0);
	}
	query_result_deinit(answer);
}

/* Return: true if it is under way. */
static bool ask(struct job_watch *watch, struct query query, hub_callback callback,
		struct hub_request **ret)
{
	const struct watch_settings *settings = watch->shared->settings;

	query.kind = QUERY_CAPTURE;
	query.selector.job = watch->job.name;
	query.timeout_ns = settings->timeout_ns;
	query.backend = settings->backend;
	query.omits_job_text |= settings->omits_job_text;
	job_watch_fill_pauses(watch, &query.patience);
	return !hub_ask(watch->shared->hub, &query, watch->job.uid, callback, watch, NULL, ret);
}

static void look(struct job_watch *watch)
{
	const struct query query = { .duration_ns = SNAPSHOT_NS,
				     .patience = stall_tracker_begin_look(&watch->stalls,
									  clock_monotonic_ns()) };

	watch->snapshot_due_ns = 0;
	plan_check(watch);
	watch->shared->snapshot_count += ask(watch, query, on_looked, &watch->snapshot);
}

/* Only the history's samples lay probes, since a look must not wait for that. */
static void take_sample(struct job_watch *watch)
{
	int64_t interval_ns = watch->shared->settings->sample_interval_ns;
	bool checks = interval_ns >= SAMPLE_CHECKS_MIN_NS;
	const struct query query = { .duration_ns = checks ? SAMPLE_WINDOW_NS : 0,
				     .is_routine = checks,
				     .gpu = gpu_request_standing(interval_ns),
				     .omits_job_text = true };

	watch->sample_due_ns =
		MAX(watch->sample_due_ns + interval_ns, clock_monotonic_ns() + interval_ns / 2);
	watch->shared->sample_count += ask(watch, query, on_sampled, &watch->sample);
}

static void follow_timeout(struct job_watch *watch, const struct rank_position *position)
{
	if (!open_incident(watch))
		return;
	stall_tracker_adopt(&watch->stalls, position);
	make_due_by(&watch->snapshot_due_ns, 0);
}

static void drop_kept(struct job_watch *watch)
{
	arena_deinit(&watch->kept.arena);
	watch->kept = (struct kept_captures){ .arena = ARENA_INIT(KEPT_BYTES_MAX) };
}

void job_watch_merge_kept(struct job_watch *watch)
{
	if (!watch->kept.count)
		return;

	struct rank_position position = timeout_incident_merge(
		watch->shared, &watch->job, watch->kept.records, watch->kept.count);

	drop_kept(watch);
	follow_timeout(watch, &position);
}

static bool is_near_kept(const struct job_watch *watch, int64_t time_ns)
{
	return watch->kept.count &&
	       llabs(time_ns - watch->kept.records->timeout_capture.alarm.time_ns) <=
		       TIMEOUT_CAPTURE_SPAN_NS;
}

void job_watch_keep_timeout_capture(struct job_watch *watch,
				    const struct stored_timeout_capture *record)
{
	const struct timeout_capture *given = &record->timeout_capture;
	struct kept_captures *kept = &watch->kept;
	struct stored_timeout_capture copy = { 0 };

	if (llabs(given->alarm.time_ns - watch->merged_wall_ns) < TIMEOUT_ECHO_NS)
		return;
	if (!is_near_kept(watch, given->alarm.time_ns))
		job_watch_merge_kept(watch);
	copy.host = arena_printf(&kept->arena, "%s", record->host);
	if (codec_copy(&timeout_capture_codec, given, &kept->arena, &copy.timeout_capture) ||
	    !arena_push(&kept->arena, kept->records, kept->count, copy))
		return;
	kept->rank_count += given->rank_count;
	make_due_by(&kept->due_ns, DISK_WAIT_NS + (kept->rank_count >= watch->job.world_size
							   ? 0
							   : TIMEOUT_CAPTURE_WAIT_NS));
}

static void on_merged(void *context, int64_t time_ns, bool has_succeeded,
		      const struct rank_position *position)
{
	struct job_watch *watch = context;

	watch->merge_count--;
	if (!has_succeeded && !watch->merge_due_ns) {
		watch->merge_wall_ns = time_ns;
		make_due_by(&watch->merge_due_ns, RETRY_NS);
	}
	if (!has_succeeded || !position)
		return;
	watch->merged_wall_ns = time_ns;
	if (is_near_kept(watch, time_ns))
		drop_kept(watch);
	follow_timeout(watch, position);
}

void job_watch_merge_now(struct job_watch *watch)
{
	if (!watch->merge_due_ns || timeout_incident_start(watch->shared, &watch->job,
							   watch->merge_wall_ns, on_merged, watch))
		return;
	watch->merge_due_ns = 0;
	watch->merge_count++;
}

static bool is_look_due(const struct job_watch *watch)
{
	bool is_dying =
		watch->timed_out_ns && clock_monotonic_ns() - watch->timed_out_ns < DYING_NS;
	uint32_t count = watch->shared->snapshot_count;

	if (watch->snapshot || (is_dying && (!watch->has_heard_end || awaits_merge(watch))))
		return false;
	return (is_due(watch->snapshot_due_ns) && count < SNAPSHOTS_AT_ONCE_MAX) ||
	       (is_due(watch->check_due_ns + (watch->sample ? SAMPLE_WAIT_NS : 0)) &&
		count < CHECKS_AT_ONCE_MAX && !watch->is_gone);
}

bool job_watch_advance(struct job_watch *watch)
{
	const struct watch_context *shared = watch->shared;

	if (is_due(watch->merge_due_ns) && !watch->merge_count)
		job_watch_merge_now(watch);
	if (is_due(watch->kept.due_ns))
		job_watch_merge_kept(watch);
	if (is_due(watch->snapshot_due_ns) && is_look_due(watch))
		look(watch);
	/* During a look, a sample would take the worker that has the probes from it. */
	if (is_due(watch->sample_due_ns) && !watch->sample && !watch->snapshot && !watch->is_gone &&
	    shared->sample_count + shared->unstored_sample_count < SAMPLES_MAX)
		take_sample(watch);
	if (is_look_due(watch))
		look(watch);
	return !watch->is_gone || watch->snapshot || watch->snapshot_due_ns || awaits_merge(watch);
}

static bool take_timeout(struct job_watch *watch)
{
	int64_t now_ns = clock_monotonic_ns();

	if (watch->timed_out_ns && now_ns - watch->timed_out_ns < TIMEOUT_ECHO_NS)
		return false;
	watch->timed_out_ns = now_ns;
	watch->captured_ranks = 0;
	cancel(&watch->snapshot, &watch->shared->snapshot_count);
	make_due_by(&watch->snapshot_due_ns, DYING_NS);
	return true;
}

bool job_watch_take_alarm(struct job_watch *watch, const struct alarm *alarm)
{
	switch (alarm->kind) {
	case ALARM_SEEN:
		if (watch->has_heard_end && !awaits_merge(watch))
			watch->timed_out_ns = 0; /* it has been started again */
		watch->is_gone = watch->has_heard_end = false;
		if (watch->absent_ns || open_incident(watch))
			make_due_by(&watch->snapshot_due_ns, open_incident(watch) ? RETRY_NS : 0);
		break;
	case ALARM_STALL:
		stall_tracker_note_alarm(&watch->stalls);
		make_due_by(&watch->snapshot_due_ns, 0);
		break;
	case ALARM_RECHECK:
		make_due_by(&watch->check_due_ns, RETRY_NS);
		break;
	case ALARM_MOVED:
		if (stall_tracker_note_move(&watch->stalls, clock_monotonic_ns()) ||
		    open_incident(watch) || watch->snapshot)
			make_due_by(&watch->snapshot_due_ns, 0);
		break;
	case ALARM_ENDED:
		watch->has_heard_end = true;
		make_due_by(&watch->snapshot_due_ns, NS_PER_S); /* its other hosts follow */
		break;
	case ALARM_TIMEOUT:
		return take_timeout(watch);
	default:
		break;
	}
	return false;
}

void job_watch_take_timeout_capture(struct job_watch *watch,
				    const struct timeout_capture *timeout_capture)
{
	int64_t time_ns = timeout_capture->alarm.time_ns;

	if (watch->merge_due_ns &&
	    llabs(time_ns - watch->merge_wall_ns) > TIMEOUT_CAPTURE_SPAN_NS) {
		job_watch_merge_now(watch);
		watch->captured_ranks = 0;
	}

	bool was_whole = watch->captured_ranks >= watch->job.world_size;

	if (!watch->merge_due_ns)
		watch->merge_wall_ns = time_ns;
	watch->captured_ranks += timeout_capture->rank_count;
	if (was_whole || (timeout_capture->alarm.kind != ALARM_TIMEOUT && !watch->timed_out_ns))
		make_due_by(&watch->merge_due_ns, TIMEOUT_CAPTURE_REST_NS);
	else
		make_due_by(&watch->merge_due_ns, watch->captured_ranks >= watch->job.world_size
							  ? 0
							  : TIMEOUT_CAPTURE_WAIT_NS);
}

void job_watch_resume(struct job_watch *watch, const struct history_entry *incident,
		      const struct last_sight *sight)
{
	struct incident *newer = open_incident(watch), *resumed;

	if (newer && incident_entry(newer)->time_ns <= incident->time_ns)
		incident_close(take_ptr(newer), INCIDENT_RECOVERED);
	resumed = incident_resume(watch->shared, incident);
	if (newer) {
		incident_close(resumed, INCIDENT_UNWATCHED);
		return;
	}
	watch->has_resumed = true;
	watch->resumed_host = sight->host ? arena_printf(&watch->arena, "%s", sight->host) : NULL;
	stall_tracker_forget(&watch->stalls);
	stall_tracker_adopt(&watch->stalls, &sight->position);
	make_due_by(&watch->snapshot_due_ns, RETRY_NS);
}

void job_watch_fill_pauses(struct job_watch *watch, struct patience *patience)
{
	patience->pauses = watch->stalls.pauses;
	patience->pause_count = watch->stalls.pause_count;
}

const struct job *job_watch_job(const struct job_watch *watch)
{
	return &watch->job;
}

int job_watch_create(struct watch_context *shared, const struct job *job, struct job_watch **ret)
{
	struct job_watch *watch = malloc(sizeof(*watch));

	if (!watch)
		return -ENOMEM;
	*watch = (struct job_watch){ .shared = shared,
				     .arena = ARENA_INIT(JOB_BYTES_MAX),
				     .kept.arena = ARENA_INIT(KEPT_BYTES_MAX) };
	if (codec_copy(&job_codec, job, &watch->arena, &watch->job)) {
		job_watch_close(watch);
		return -ENOMEM;
	}
	if (shared->settings->sample_interval_ns)
		make_due_by(&watch->sample_due_ns, shared->settings->sample_interval_ns);
	plan_check(watch);
	*ret = watch;
	return 0;
}

bool job_watch_needs_only_disk(const struct job_watch *watch)
{
	return watch->is_gone && !watch->snapshot && !watch->snapshot_due_ns && !watch->kept.count;
}

void job_watch_stop(struct job_watch *watch)
{
	cancel(&watch->snapshot, &watch->shared->snapshot_count);
	cancel(&watch->sample, &watch->shared->sample_count);
}

void job_watch_close(struct job_watch *watch)
{
	job_watch_stop(watch);
	arena_deinit(&watch->kept.arena);
	arena_deinit(&watch->arena);
	free(watch);
}
