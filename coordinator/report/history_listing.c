// SPDX-License-Identifier: MIT
#include "coordinator/report/history_listing.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/report/json.h"
#include "coordinator/report/label.h"
#include "coordinator/report/table.h"

#define HISTORY_LISTING_BYTES_MAX (256 << 20)

json_t *json_of_time(int64_t time_ns)
{
	time_t seconds = time_ns / NS_PER_S;
	char text[64];
	struct tm parts;

	if (time_ns <= 0 || !gmtime_r(&seconds, &parts))
		return json_null();
	strftime(text, sizeof(text), "%FT%T", &parts);
	return json_sprintf("%s.%03dZ", text, (int)(time_ns % NS_PER_S / NS_PER_MS));
}

static json_t *json_of_hosts(const char *hosts)
{
	json_t *list = json_array();

	for (size_t length; (length = strcspn(hosts, ",")); hosts += length + !!hosts[length])
		list = json_with_item(list, json_stringn(hosts, length));
	return list;
}

static json_t *json_of_pods(const struct history_entry *entry)
{
	json_t *list = json_array();

	for_each_item(pod, entry->pods, entry->pod_count)
		list = json_with_item(list, json_pack("{ss ss ss}", "name", pod->name, "uid",
						      pod->uid, "container", pod->container));
	return list;
}

json_t *json_of_entry(const struct history_entry *entry)
{
	/* clang-format off */
	json_t *json = json_pack("{sI ss ss so s{ss ss ss ss sI sI} sI s{ss ss ss ss so so so}}",
		"id", (json_int_t)entry->id,
		"kind", history_kind_name(entry->kind),
		"trigger", history_trigger_name(entry->trigger),
		"time", json_of_time(entry->time_ns),
		"job", "id", entry->job.id, "name", entry->job.name,
			"namespace", entry->job.pod_namespace ?: "", "owner", entry->job.owner ?: "",
			"uid", (json_int_t)entry->job.uid, "world_size", (json_int_t)entry->world_size,
		"ranks_seen", (json_int_t)entry->seen_count,
		"verdict", "status", entry->status, "cause", entry->cause,
			"confidence", entry->confidence, "summary", entry->summary,
			"culprits", json_of_ranks(&entry->culprits),
			"hosts", json_of_hosts(entry->hosts), "pods", json_of_pods(entry));
	/* clang-format on */

	if (entry->kind == HISTORY_SAMPLE)
		return json_with_key(json, "awaited", json_of_ranks(&entry->awaited));
	if (entry->kind != HISTORY_INCIDENT)
		return json;
	json = json_with_key(json, "state", json_string(incident_state_name(entry->state)));
	json = json_with_key(json, "timed_out", json_of_time(entry->timeout_ns));
	json = json_with_key(json, "raised", json_of_time(entry->raised_ns));
	json = json_with_key(json, "closed", json_of_time(entry->closed_ns));
	return json_with_key(json, "aftermath",
			     entry->aftermath_id ? json_integer((json_int_t)entry->aftermath_id)
						 : json_null());
}

json_t *json_of_history(const struct history_list *list)
{
	json_t *entries = json_array(), *offenders = json_array(), *laggards = json_array();

	for_each_item(entry, list->entries, list->entry_count)
		entries = json_with_item(entries, json_of_entry(entry));
	for_each_item(tally, list->offenders, list->offender_count)
		offenders =
			json_with_item(offenders, json_pack("{ss ss? sI}", "host", tally->host,
							    "gpu", *tally->gpu ? tally->gpu : NULL,
							    "incidents", (json_int_t)tally->count));
	for_each_item(tally, list->laggards, list->laggard_count)
		laggards = json_with_item(laggards,
					  json_pack("{ss sI ss sI sI}", "job", tally->job, "rank",
						    (json_int_t)tally->rank, "host", tally->host,
						    "awaited", (json_int_t)tally->count, "samples",
						    (json_int_t)tally->total));
	return json_pack("{si so sb so so}", "schema", JSON_SCHEMA, "entries", entries, "has_older",
			 list->is_cut, "offenders", offenders, "laggards", laggards);
}

static const char *describe_incident(struct arena *arena, const struct history_entry *entry)
{
	const char *who = "no rank blamed";

	if (entry->culprits.range_count)
		who = arena_printf(arena, "%s%s%s", wording_ranks(arena, &entry->culprits),
				   *entry->hosts ? " on " : "", entry->hosts);
	if (entry->pod_count)
		who = arena_printf(arena, "%s, pod %s", who, history_entry_pods(entry, arena));
	return arena_printf(arena, "%s; %s: %s, %s confidence",
			    entry->timeout_ns ? "timed out" : entry->status, who, entry->cause,
			    entry->confidence);
}

static const char *describe(struct arena *arena, const struct history_entry *entry)
{
	if (entry->kind == HISTORY_INCIDENT)
		return describe_incident(arena, entry);
	if (entry->kind == HISTORY_SAMPLE &&
	    (entry->trigger == TRIGGER_STALL || text_equal(entry->cause, cause_name(CAUSE_IDLE))))
		return entry->summary;

	const char *seen =
		arena_printf(arena, "%u of %u ranks", entry->seen_count, entry->world_size);

	if (entry->kind == HISTORY_AFTERMATH)
		return arena_printf(arena, "%s, just after a timeout", seen);
	if (!entry->awaited.range_count)
		return seen;
	return arena_printf(arena, "%s, waiting for %s", seen,
			    wording_ranks(arena, &entry->awaited));
}

static const char *kind_word(const struct history_entry *entry)
{
	if (history_entry_is_stall(entry))
		return "stall";
	return entry->kind == HISTORY_INCIDENT ? "INCIDENT" : history_kind_name(entry->kind);
}

static void print_entries(struct table *table, const struct history_list *list)
{
	struct arena *arena = &table->arena;

	if (list->entry_count)
		TABLE_ADD(table, "ID", "TIME", "JOB", "KIND", "STATE", "WHAT");
	else
		puts("The history has nothing that fits.");
	/* The newest comes last, next to the prompt. */
	for (uint32_t i = list->entry_count; i-- > 0;) {
		const struct history_entry *entry = &list->entries[i];

		TABLE_ADD(table, arena_printf(arena, "%" PRIu64, entry->id),
			  label_time(arena, entry->time_ns), job_title(&entry->job, arena),
			  kind_word(entry), incident_state_name(entry->state),
			  describe(arena, entry));
	}
	table_print(table);
	if (list->is_cut)
		puts("There are older entries: narrow the list, or raise --limit.");
}

static void print_tallies(const struct history_list *list)
{
	if (list->offender_count)
		puts("\nBLAMED REPEATEDLY");
	for_each_item(tally, list->offenders, list->offender_count)
		printf("  %s%s%s  in %u of %u hangs that did not recover\n", tally->host,
		       *tally->gpu ? ", GPU " : "", tally->gpu, tally->count, tally->total);
	if (list->laggard_count)
		puts("\nUSUALLY WAITED FOR");
	for_each_item(tally, list->laggards, list->laggard_count)
		printf("  rank %u of %s on %s  in %u of %u samples\n", tally->rank, tally->job,
		       tally->host, tally->count, tally->total);
}

static bool has_valid_ranks(const struct history_list *list)
{
	for_each_item(entry, list->entries, list->entry_count) {
		if (!rankset_is_valid(&entry->culprits) || !rankset_is_valid(&entry->awaited))
			return false;
	}
	return true;
}

int history_listing_print(const struct history_list *list, bool as_json, struct error *err)
{
	struct table table = { .arena = ARENA_INIT(HISTORY_LISTING_BYTES_MAX) };

	if (!has_valid_ranks(list))
		return error_say(err, -EBADMSG, "the history lists impossible ranks");
	if (as_json)
		return json_print(json_of_history(list), err);
	print_entries(&table, list);
	print_tallies(list);

	bool failed = table.arena.failed;

	arena_deinit(&table.arena);
	return failed ? error_set(err, -ENOMEM, "cannot print the history") : 0;
}
