// SPDX-License-Identifier: MIT
#include "protocol/history.h"

/* clang-format off */
static const struct codec_type pod_codec = CODEC_TYPE(culprit_pod,
	CODEC_TEXT(1, culprit_pod, name),
	CODEC_TEXT(2, culprit_pod, uid),
	CODEC_TEXT(3, culprit_pod, container));

const struct codec_type history_entry_codec = CODEC_TYPE(history_entry,
	CODEC_UINT(1, history_entry, id),
	CODEC_INT(2, history_entry, time_ns),
	CODEC_STRUCT(3, history_entry, job, job_codec),
	CODEC_TEXT(4, history_entry, status),
	CODEC_TEXT(5, history_entry, cause),
	CODEC_TEXT(6, history_entry, confidence),
	CODEC_TEXT(7, history_entry, summary),
	CODEC_STRUCT(8, history_entry, culprits, rankset_codec),
	CODEC_STRUCT(9, history_entry, awaited, rankset_codec),
	CODEC_TEXT(10, history_entry, hosts),
	CODEC_UINT(11, history_entry, seen_count),
	CODEC_UINT(12, history_entry, world_size),
	CODEC_ENUM(13, history_entry, kind, HISTORY_AFTERMATH),
	CODEC_ENUM(14, history_entry, trigger, TRIGGER_LOG),
	CODEC_ENUM(15, history_entry, state, INCIDENT_UNWATCHED),
	CODEC_INT(16, history_entry, timeout_ns),
	CODEC_INT(17, history_entry, raised_ns),
	CODEC_INT(19, history_entry, closed_ns),
	CODEC_UINT(20, history_entry, aftermath_id),
	CODEC_UINT(22, history_entry, writer),
	CODEC_ARRAY(21, history_entry, pods, pod_count, pod_codec, HISTORY_PODS_MAX));

const struct codec_type history_filter_codec = CODEC_TYPE(history_filter,
	CODEC_TEXT(1, history_filter, job),
	CODEC_INT(2, history_filter, since_ns),
	CODEC_INT(3, history_filter, until_ns),
	CODEC_UINT(4, history_filter, id),
	CODEC_UINT(5, history_filter, limit),
	CODEC_BOOL(6, history_filter, incidents_only));

static const struct codec_type tally_codec = CODEC_TYPE(history_tally,
	CODEC_TEXT(1, history_tally, host),
	CODEC_TEXT(2, history_tally, gpu),
	CODEC_TEXT(3, history_tally, job),
	CODEC_UINT(4, history_tally, rank),
	CODEC_UINT(5, history_tally, count),
	CODEC_UINT(6, history_tally, total));

const struct codec_type history_list_codec = CODEC_TYPE(history_list,
	CODEC_ARRAY(1, history_list, entries, entry_count, history_entry_codec,
		    HISTORY_ENTRIES_MAX),
	CODEC_ARRAY(2, history_list, offenders, offender_count, tally_codec, HISTORY_TALLIES_MAX),
	CODEC_ARRAY(3, history_list, laggards, laggard_count, tally_codec, HISTORY_TALLIES_MAX),
	CODEC_BOOL(4, history_list, is_cut));
/* clang-format on */

const char *history_entry_pods(const struct history_entry *entry, struct arena *arena)
{
	const char *list = "";

	for_each_item(pod, entry->pods, entry->pod_count)
		list = arena_printf(arena, "%s%s%s", list, *list ? "," : "", pod->name);
	return list;
}

const char *history_kind_name(enum history_kind kind)
{
	static const char *const names[] = {
		[HISTORY_SAMPLE] = "sample",
		[HISTORY_INCIDENT] = "incident",
		[HISTORY_AFTERMATH] = "aftermath",
	};

	return names[kind];
}

const char *history_trigger_name(enum history_trigger trigger)
{
	static const char *const names[] = {
		[TRIGGER_SCHEDULE] = "schedule",
		[TRIGGER_STALL] = "stall",
		[TRIGGER_PROBE] = "probe",
		[TRIGGER_LOG] = "log",
	};

	return names[trigger];
}

const char *incident_state_name(enum incident_state state)
{
	static const char *const names[] = {
		[INCIDENT_NONE] = "",
		[INCIDENT_OPEN] = "open",
		[INCIDENT_RECOVERED] = "recovered",
		[INCIDENT_ENDED] = "ended",
		[INCIDENT_UNWATCHED] = "unwatched",
	};

	return names[state];
}
