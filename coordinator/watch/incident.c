// SPDX-License-Identifier: MIT
#include "coordinator/watch/incident.h"

#include <inttypes.h>

#include "base/log.h"
#include "coordinator/analysis/analysis.h"
#include "coordinator/history/blame.h"

#define ENTRY_BYTES_MAX (64 << 20)

bool office_check(struct office *office, int code, const struct error *err)
{
	if (code && log_count(&office->store_failures))
		log_line("%s (%" PRIu64 " such failures so far)", err->message,
			 office->store_failures);
	return !code;
}

bool office_store(struct office *office, struct history_entry *entry, const struct capture *capture)
{
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct error err = { 0 };

	if (analysis_judge(capture, &verdict))
		return office_check(office, error_set(&err, -ENOMEM, "cannot judge a sample"),
				    &err);

	struct history_entry described = *entry;

	blame_describe(capture, verdict, &described);

	int result = history_put(office->history, &described, capture, &err);

	entry->id = described.id;
	return office_check(office, result, &err);
}

void incident_deinit(struct incident *incident)
{
	arena_deinit(&incident->arena);
	capture_destroy(incident->unsaved);
	*incident = (struct incident){ 0 };
}

int incident_adopt(struct incident *incident, const struct history_entry *entry)
{
	struct arena arena = ARENA_INIT(ENTRY_BYTES_MAX);
	struct history_entry copy;

	if (codec_copy(&history_entry_codec, entry, &arena, &copy)) {
		arena_deinit(&arena);
		return -ENOMEM;
	}
	arena_deinit(&incident->arena);
	incident->arena = arena;
	incident->entry = copy;
	return 0;
}

static bool save(struct incident *incident, struct office *office, const struct capture *capture)
{
	struct error err = { 0 };
	int result = history_put(office->history, &incident->entry, capture, &err);

	if (!result && incident->is_notified)
		result = history_mark_notified(office->history, incident->entry.id, &err);
	incident->is_unsaved = result;
	return office_check(office, result, &err);
}

bool incident_save(struct incident *incident, struct office *office)
{
	if (!save(incident, office, incident->unsaved))
		return false;
	capture_destroy(take_ptr(incident->unsaved));
	return true;
}

static void tell(const struct history_entry *entry, struct office *office,
		 const struct capture *capture, const struct verdict *verdict)
{
	const struct watch_settings *settings = office->settings;

	if (settings->raised)
		settings->raised(settings->context, entry, capture, verdict);
	notifier_send(office->notifier, entry, capture, verdict);
}

void incident_record(struct incident *incident, struct office *office, struct capture **capture,
		     struct verdict *verdict, bool is_worth_telling)
{
	struct history_entry entry = incident->entry;
	bool is_new = !entry.state, is_raised = is_worth_telling && !entry.raised_ns;

	entry.kind = HISTORY_INCIDENT;
	entry.trigger = entry.trigger ?: TRIGGER_STALL;
	entry.state = entry.state ?: INCIDENT_OPEN;
	entry.raised_ns = is_raised ? clock_wall_ns() : entry.raised_ns;
	blame_describe(*capture, verdict, &entry);
	if (incident_adopt(incident, &entry)) {
		log_line("job %s: no memory for an incident: %s", entry.job.name, entry.summary);
		return;
	}
	capture_destroy(take_ptr(incident->unsaved));
	save(incident, office, *capture);
	if (is_new || is_raised)
		log_line("incident %" PRIu64 " of job %s, %s confidence%s: %s", incident->entry.id,
			 entry.job.id, entry.confidence, is_raised ? "" : ", not notified yet",
			 entry.summary);
	if (is_raised)
		tell(&incident->entry, office, *capture, verdict);
	incident->is_notified |= is_raised && !incident->entry.id;
	if (incident->is_unsaved)
		incident->unsaved = take_ptr(*capture);
}

void incident_tell_again(const struct history_entry *entry, struct office *office)
{
	_cleanup_(capture_destroyp) struct capture *capture = NULL;
	_cleanup_(verdict_destroyp) struct verdict *verdict = NULL;
	struct error err = { 0 };

	if (office_check(office, history_load(office->history, entry->id, ANY_USER, &err, &capture),
			 &err) &&
	    !analysis_judge(capture, &verdict))
		tell(entry, office, capture, verdict);
}

void incident_close(struct incident *incident, struct office *office, enum incident_state state)
{
	static const char *const endings[] = { [INCIDENT_RECOVERED] = "moves again",
					       [INCIDENT_ENDED] = "has ended",
					       [INCIDENT_UNWATCHED] = "is no longer watched" };
	struct history_entry *entry = &incident->entry;

	if (entry->state != INCIDENT_OPEN)
		return;
	entry->state = state;
	entry->closed_ns = clock_wall_ns();
	log_line("incident %" PRIu64 " is closed: job %s %s", entry->id, entry->job.id,
		 endings[state]);
	if (incident_save(incident, office))
		incident_deinit(incident);
}
