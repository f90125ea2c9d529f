// SPDX-License-Identifier: MIT
#include "coordinator/watch/incident.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/log.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/history/entry_summary.h"
#include "coordinator/history/saving.h"
#include "coordinator/watch/history_tasks.h"

#define ENTRY_BYTES_MAX (64 << 20)
#define UNSTORED_INCIDENTS_MAX 64 /* that are closed */
#define SAVE_RETRY_NS (5 * NS_PER_S)
#define TELL_WAIT_S 2 /* for the disk, which gives an incident its ID */

struct kept_entry {
	struct history_entry entry;
	struct arena arena;
};

/* What the history lacks of an incident, apart from its entry. */
struct backlog {
	bool are_any;
	struct capture *capture;
	struct verdict *verdict;
	struct capture *after_timeout;
	uint8_t after_timeout_trigger;
	int64_t processed_ns;
	bool needs_notification;
	bool is_notified; /* of something that was not stored yet */
};

struct incident {
	struct watch_context *shared;
	struct kept_entry now;
	int64_t stalled_ns; /* when its stall began, on the wall clock; 0 if that is not known */
	struct backlog unsaved;
	int64_t save_after_ns;
	/* Its last stored capture: a notification must not need the disk, and a new file lacks it.
	 */
	struct backlog saved;
	uint32_t file_count;

	/* While @saving has any, the history's thread reads it and writes the IDs in @draft. */
	struct history_task task;
	struct kept_entry draft;
	struct backlog saving;

	int64_t tell_by_ns; /* 0 while there is nothing new */
	uint8_t told_state;

	struct incident *prev;
	struct incident *next;
};

struct repeat_notification {
	struct history_task task;
	struct watch_context *shared;
	struct kept_entry kept;
	bool tells_hang;
	struct capture *capture;
	struct verdict *verdict;
};

/* @entry may point into @kept, which a failure leaves as it was. */
static int keep_entry(struct kept_entry *kept, const struct history_entry *entry)
{
	struct kept_entry copy = { .arena = ARENA_INIT(ENTRY_BYTES_MAX) };
	int result = codec_copy(&history_entry_codec, entry, &copy.arena, &copy.entry);

	arena_deinit(result ? &copy.arena : &kept->arena);
	if (!result)
		*kept = copy;
	return result;
}

static void drop_evidence(struct capture **capture, struct verdict **verdict)
{
	verdict_destroy(take_ptr(*verdict));
	capture_destroy(take_ptr(*capture));
}

static void backlog_deinit(struct backlog *backlog)
{
	drop_evidence(&backlog->capture, &backlog->verdict);
	capture_destroy(backlog->after_timeout);
	*backlog = (struct backlog){ 0 };
}

static void tell(struct watch_context *shared, const struct history_entry *entry,
		 const struct capture *capture, const struct verdict *verdict)
{
	const struct watch_settings *settings = shared->settings;
	struct history_entry hang = *entry;

	hang.state = INCIDENT_OPEN;
	hang.closed_ns = entry->state == INCIDENT_RECOVERED ? entry->closed_ns : 0;
	notifier_send(shared->notifier, &hang, capture, verdict);
	if (settings->raised)
		settings->raised(settings->context, entry, capture, verdict);
}

static bool has_end_to_tell(const struct history_entry *entry)
{
	return entry->raised_ns &&
	       (entry->state == INCIDENT_RECOVERED || entry->state == INCIDENT_ENDED);
}

static int load_evidence(void *context, struct history *history, struct error *err)
{
	struct repeat_notification *repeat = context;

	if (!repeat->tells_hang)
		return 0;

	int result = history_load(history, repeat->kept.entry.id, ANY_USER, err, &repeat->capture);

	if (!result && analysis_judge(repeat->capture, &repeat->verdict))
		return error_set(err, -ENOMEM, "cannot judge an incident");
	return result;
}

static void on_loaded(void *context, bool has_succeeded)
{
	struct repeat_notification *repeat = context;

	repeat->shared->repeat_count--;
	if (has_succeeded && repeat->tells_hang)
		tell(repeat->shared, &repeat->kept.entry, repeat->capture, repeat->verdict);
	if (has_end_to_tell(&repeat->kept.entry))
		notifier_send(repeat->shared->notifier, &repeat->kept.entry, NULL, NULL);
	drop_evidence(&repeat->capture, &repeat->verdict);
	arena_deinit(&repeat->kept.arena);
	free(repeat);
}

void incident_notify_again(struct watch_context *shared, const struct history_entry *entry,
			   bool tells_hang)
{
	struct repeat_notification *repeat = calloc(1, sizeof(*repeat));

	if (!repeat || keep_entry(&repeat->kept, entry)) {
		free(repeat);
		log_line("incident %" PRIu64 ": no memory to notify of it", entry->id);
		return;
	}
	repeat->task =
		(struct history_task){ .run = load_evidence, .done = on_loaded, .context = repeat };
	repeat->shared = shared;
	repeat->tells_hang = tells_hang;
	shared->repeat_count++;
	history_thread_submit(shared->history_thread, &repeat->task);
}

static void note_change(struct incident *incident)
{
	incident->unsaved.are_any = true;
	incident->tell_by_ns =
		incident->tell_by_ns ?: clock_monotonic_ns() + TELL_WAIT_S * NS_PER_S;
}

/* An end must not overtake a hang whose capture is still being loaded. */
static void notify(struct watch_context *shared, const struct history_entry *entry,
		   const struct backlog *evidence, bool tells_hang, bool tells_end)
{
	bool must_load = tells_hang && !evidence->capture;

	if (tells_hang && !must_load)
		tell(shared, entry, evidence->capture, evidence->verdict);
	if (must_load || (tells_end && shared->repeat_count))
		incident_notify_again(shared, entry, must_load);
	else if (tells_end)
		notifier_send(shared->notifier, entry, NULL, NULL);
}

/* Log and notify whatever is new in @entry. @evidence may hold its capture. */
static void announce(struct incident *incident, const struct history_entry *entry,
		     const struct backlog *evidence, bool tells_hang, bool is_stored)
{
	static const char *const endings[] = { [INCIDENT_RECOVERED] = "moves again",
					       [INCIDENT_ENDED] = "has ended",
					       [INCIDENT_UNWATCHED] = "is no longer watched" };
	bool has_closed = entry->state != INCIDENT_OPEN && incident->told_state <= INCIDENT_OPEN;
	bool tells_end = (has_closed || tells_hang) && has_end_to_tell(entry);

	if (!incident->told_state || tells_hang)
		log_line("incident %" PRIu64 " of job %s, %s%s: %s", entry->id, entry->job.id,
			 entry->status, tells_hang ? "" : ", not notified", entry->summary);
	notify(incident->shared, entry, evidence, tells_hang, tells_end);
	if ((tells_hang || tells_end) && !is_stored)
		incident->unsaved.is_notified = incident->unsaved.are_any = true;
	incident->told_state = has_closed ? entry->state : incident->told_state ?: INCIDENT_OPEN;
	if (has_closed)
		log_line("incident %" PRIu64 " is closed: job %s %s", entry->id, entry->job.id,
			 endings[entry->state]);
}

static int write_after_timeout(struct history *history, const struct backlog *backlog,
			       struct history_entry *incident, struct error *err)
{
	struct history_entry entry = { .id = incident->aftermath_id,
				       .kind = HISTORY_AFTERMATH,
				       .trigger = backlog->after_timeout_trigger };
	int result = history_tasks_put_judged(history, &entry, backlog->after_timeout, err);

	incident->aftermath_id = entry.id;
	return result ?: history_put(history, incident, NULL, err);
}

static int write_backlog(void *context, struct history *history, struct error *err)
{
	struct incident *incident = context;
	const struct backlog *backlog = &incident->saving;
	struct history_entry *entry = &incident->draft.entry;
	int result = history_put(history, entry, backlog->capture, err);

	if (!result && backlog->is_notified)
		result = history_mark_notified(history, entry->id, err);
	if (!result && backlog->after_timeout)
		result = write_after_timeout(history, backlog, entry, err);
	if (!result && backlog->processed_ns)
		result = history_mark_processed(history, &entry->job, backlog->processed_ns, err);
	return result;
}

/* Move to @newer whatever of @older it has not replaced. */
static void carry_over(struct backlog *older, struct backlog *newer)
{
	if (!newer->capture) {
		newer->capture = take_ptr(older->capture);
		newer->verdict = take_ptr(older->verdict);
	}
	if (!newer->after_timeout) {
		newer->after_timeout = take_ptr(older->after_timeout);
		newer->after_timeout_trigger = older->after_timeout_trigger;
	}
	newer->processed_ns = newer->processed_ns ?: older->processed_ns;
	newer->is_notified |= older->is_notified;
	newer->are_any = true;
}

static void save_again_if_lost(struct incident *incident)
{
	if (!incident->saved.capture ||
	    incident->file_count == history_thread_file_count(incident->shared->history_thread))
		return;
	incident->saved.is_notified =
		incident->now.entry.raised_ns && !incident->unsaved.needs_notification;
	carry_over(&incident->saved, &incident->unsaved);
	backlog_deinit(&incident->saved);
}

static void on_written(void *context, bool has_succeeded)
{
	struct incident *incident = context;

	incident->now.entry.id = incident->draft.entry.id;
	incident->now.entry.aftermath_id = incident->draft.entry.aftermath_id;
	announce(incident, &incident->draft.entry,
		 incident->saving.capture ? &incident->saving : &incident->saved,
		 incident->saving.needs_notification, has_succeeded);
	if (!has_succeeded) {
		carry_over(&incident->saving, &incident->unsaved);
		incident->save_after_ns = clock_monotonic_ns() + SAVE_RETRY_NS;
	} else if (incident->saving.capture) {
		backlog_deinit(&incident->saved);
		incident->saved.capture = take_ptr(incident->saving.capture);
		incident->saved.verdict = take_ptr(incident->saving.verdict);
		incident->file_count = history_thread_file_count(incident->shared->history_thread);
	}
	save_again_if_lost(incident);
	backlog_deinit(&incident->saving);
	if (!incident->unsaved.are_any)
		incident->tell_by_ns = 0;
}

static void start_saving(struct incident *incident)
{
	if (!incident->unsaved.are_any || incident->saving.are_any ||
	    keep_entry(&incident->draft, &incident->now.entry))
		return;
	incident->saving = incident->unsaved;
	incident->unsaved = (struct backlog){ 0 };
	history_thread_submit(incident->shared->history_thread, &incident->task);
}

struct incident *incident_create(struct watch_context *shared, const struct history_entry *entry)
{
	struct incident *incident = calloc(1, sizeof(*incident));

	if (!incident || keep_entry(&incident->now, entry)) {
		free(incident);
		log_line("there is no memory for an incident");
		return NULL;
	}
	incident->shared = shared;
	incident->task = (struct history_task){ .run = write_backlog,
						.done = on_written,
						.context = incident };
	incident->told_state = entry->state;
	DL_APPEND(shared->incidents, incident);
	return incident;
}

struct incident *incident_resume(struct watch_context *shared, const struct history_entry *entry)
{
	struct incident *incident = incident_create(shared, entry);

	if (incident)
		incident->unsaved.are_any = true;
	return incident;
}

static void incident_destroy(struct incident *incident)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
	DL_DELETE(incident->shared->incidents, incident);
	backlog_deinit(&incident->unsaved);
	backlog_deinit(&incident->saved);
	arena_deinit(&incident->now.arena);
	arena_deinit(&incident->draft.arena);
	free(incident);
}

struct incident *incident_of(const struct watch_context *shared, const struct job *job)
{
	struct incident *incident = shared->incidents;

	while (incident && (incident->now.entry.state != INCIDENT_OPEN ||
			    !job_is_same(&incident->now.entry.job, job)))
		incident = incident->next;
	return incident;
}

const struct history_entry *incident_entry(const struct incident *incident)
{
	return &incident->now.entry;
}

int64_t incident_began_ns(const struct incident *incident)
{
	return incident->stalled_ns ?: incident->now.entry.time_ns;
}

void incident_record(struct incident *incident, struct capture **capture, struct verdict **verdict)
{
	struct history_entry entry = incident->now.entry;
	struct backlog *backlog = &incident->unsaved;

	entry.kind = HISTORY_INCIDENT;
	entry.state = entry.state ?: INCIDENT_OPEN;
	entry_summary_fill(*capture, *verdict, &entry);
	if (keep_entry(&incident->now, &entry)) {
		log_line("job %s: no memory for an incident: %s", entry.job.name, entry.summary);
		return;
	}
	incident->stalled_ns =
		MIN(incident_began_ns(incident),
		    (*capture)->info.start_ns + (*verdict)->window_ns - (*verdict)->pause_ns);
	drop_evidence(&backlog->capture, &backlog->verdict);
	backlog->capture = take_ptr(*capture);
	backlog->verdict = take_ptr(*verdict);
	note_change(incident);
}

void incident_notify(struct incident *incident)
{
	struct history_entry *entry = &incident->now.entry;

	if (!entry->state)
		return;
	entry->raised_ns = entry->raised_ns ?: clock_wall_ns();
	incident->unsaved.needs_notification = true;
	note_change(incident);
}

void incident_time_out(struct incident *incident, const struct alarm *timeout, int64_t processed_ns,
		       struct capture **after_timeout)
{
	struct history_entry *entry = &incident->now.entry;
	struct backlog *backlog = &incident->unsaved;

	entry->timeout_ns = entry->timeout_ns ?: timeout->time_ns;
	if (!entry->raised_ns)
		incident_notify(incident);
	capture_destroy(backlog->after_timeout);
	backlog->after_timeout = take_ptr(*after_timeout);
	backlog->after_timeout_trigger = timeout->trigger;
	backlog->processed_ns = processed_ns;
	note_change(incident);
}

void incident_close(struct incident *incident, enum incident_state state)
{
	if (!incident || incident->now.entry.state != INCIDENT_OPEN)
		return;
	incident->now.entry.state = state;
	incident->now.entry.closed_ns = clock_wall_ns();
	note_change(incident);
}

struct incident *incidents_next(const struct watch_context *shared, const struct incident *previous)
{
	return previous ? previous->next : shared->incidents;
}

static bool needs_notification(const struct incident *incident)
{
	return incident->unsaved.needs_notification || incident->saving.needs_notification;
}

static const struct backlog *newest_evidence(const struct incident *incident)
{
	if (incident->unsaved.capture)
		return &incident->unsaved;
	return incident->saving.capture ? &incident->saving : &incident->saved;
}

static void announce_unsaved(struct incident *incident)
{
	bool tells_hang = needs_notification(incident);

	incident->tell_by_ns = 0;
	incident->unsaved.needs_notification = incident->saving.needs_notification = false;
	announce(incident, &incident->now.entry, newest_evidence(incident), tells_hang, false);
}

void incidents_advance(struct watch_context *shared)
{
	int64_t now_ns = clock_monotonic_ns();
	struct incident *incident, *next;
	uint32_t unstored = 0;

	DL_FOREACH_SAFE(shared->incidents, incident, next)
	{
		if (!incident->saving.are_any)
			save_again_if_lost(incident);
		if (incident->tell_by_ns && now_ns >= incident->tell_by_ns)
			announce_unsaved(incident);
		if (incident->now.entry.state != INCIDENT_OPEN && !incident->saving.are_any &&
		    !incident->unsaved.are_any) {
			incident_destroy(incident);
			continue;
		}
		if (now_ns >= incident->save_after_ns)
			start_saving(incident);
		if (incident->now.entry.state == INCIDENT_OPEN || incident->tell_by_ns ||
		    ++unstored <= UNSTORED_INCIDENTS_MAX || incident->saving.are_any)
			continue;
		log_line("an incident of job %s is lost: too many wait for the history's disk",
			 incident->now.entry.job.id);
		incident_destroy(incident);
	}
}

bool incidents_await_notification(const struct watch_context *shared)
{
	for (const struct incident *incident = shared->incidents; incident;
	     incident = incident->next) {
		if (needs_notification(incident) || (incident->told_state <= INCIDENT_OPEN &&
						     has_end_to_tell(&incident->now.entry)))
			return true;
	}
	return shared->repeat_count;
}

static void save_as_file(const struct capture *capture)
{
	_cleanup_(msgpack_sbuffer_destroy) msgpack_sbuffer bytes = { 0 };
	struct saving saving;

	if (capture_file_encode(capture, &bytes))
		return;
	saving_start(&bytes, &capture->info, NULL, NULL, 0, &saving);
	if (saving_wait(&saving, INT64_MAX))
		log_line("an incident of job %s is not in the history; its capture is saved as %s",
			 capture->info.job.id, saving.state.path);
	else
		log_line("an incident of job %s is lost: %s", capture->info.job.id,
			 saving.state.error.message);
}

void incidents_finish(struct watch_context *shared)
{
	/* Again, since the first attempt may only find that the file is damaged. */
	for (int attempt = 0; attempt < 2 && history_thread_finish(shared->history_thread);
	     attempt++)
		for (struct incident *incident = shared->incidents; incident;
		     incident = incident->next)
			start_saving(incident);

	bool is_stuck = !history_thread_finish(shared->history_thread);

	for (struct incident *incident = shared->incidents; incident; incident = incident->next) {
		if (incident->tell_by_ns)
			announce_unsaved(incident);
		if (incident->unsaved.capture || incident->saving.capture)
			save_as_file(newest_evidence(incident)->capture);
	}
	while (shared->incidents && !is_stuck)
		incident_destroy(shared->incidents);
}
