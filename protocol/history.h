/* SPDX-License-Identifier: MIT */
/* What is asked of the history, and what it lists. Times are on the coordinator's wall clock. */
#pragma once

#include "protocol/capture.h"

#define HISTORY_ENTRIES_MAX 10000 /* in one list */
#define HISTORY_TALLIES_MAX 64
#define HISTORY_PODS_MAX 16

enum history_kind {
	HISTORY_SAMPLE = 0,
	HISTORY_INCIDENT = 1,
	HISTORY_AFTERMATH = 2, /* the ranks of an incident's job, just after its timeout */
};

enum history_trigger {
	TRIGGER_SCHEDULE = 0,
	TRIGGER_STALL = 1,
	TRIGGER_PROBE = 2, /* a timeout, seen by a uprobe */
	TRIGGER_LOG = 3,   /* a timeout, seen in a log */
};

enum incident_state {
	INCIDENT_NONE = 0, /* the entry is no incident */
	INCIDENT_OPEN = 1,
	INCIDENT_RECOVERED = 2,
	INCIDENT_ENDED = 3,	/* with its job */
	INCIDENT_UNWATCHED = 4, /* `hangdx watch` ended first */
};

/** A pod in its job's namespace. */
struct culprit_pod {
	const char *name;
	const char *uid; /* "" if only the job itself has named it */
	const char *container;
};

/** One stored capture, and what was made of it at the time. */
struct history_entry {
	uint64_t id; /* from 1, and never reused */
	int64_t time_ns;
	struct job job;
	const char *status; /* these three are the words of the JSON report */
	const char *cause;
	const char *confidence;
	const char *summary;
	struct rankset culprits;
	struct rankset awaited; /* in a sample: the ranks that others waited for at that instant */
	const char *hosts;	/* of the culprits, with commas in between */
	struct culprit_pod *pods; /* of the culprits, each once */
	uint32_t pod_count;
	uint32_t seen_count;
	uint32_t world_size;
	uint8_t kind;	 /* enum history_kind */
	uint8_t trigger; /* enum history_trigger */

	/* Of an incident. Each number is 0 until that has happened. */
	uint8_t state; /* enum incident_state */
	int64_t timeout_ns;
	int64_t raised_ns; /* it was found worth a notification */
	int64_t closed_ns;
	uint64_t aftermath_id;
	uint64_t writer; /* the coordinator or the watch that stored it last; or 0 */
};

/** True for an incident that never became a hang, so that nobody was notified. */
static inline bool history_entry_is_stall(const struct history_entry *entry)
{
	return entry->kind == HISTORY_INCIDENT && !entry->raised_ns;
}

/** A field that is 0 or empty leaves nothing out. */
struct history_filter {
	const char *job;
	const char *namespaces; /* not on the wire, where the query's selector has them */
	int64_t since_ns;
	int64_t until_ns;
	uint64_t id;
	uint32_t limit; /* on the entries, of which the newest are kept */
	bool incidents_only;
};

/** How often a host and GPU were blamed, or a job's rank was waited for. */
struct history_tally {
	const char *host;
	const char *gpu; /* "" if it is not known */
	const char *job;
	uint32_t rank;
	uint32_t count;
	uint32_t
		total; /* the unrecovered hangs that fit the filter, or the job's samples that do */
};

struct history_list {
	struct history_entry *entries;	 /* newest first */
	struct history_tally *offenders; /* blamed in several such hangs; the worst first */
	struct history_tally *laggards;	 /* ranks that the others usually wait for */
	uint32_t entry_count;
	uint32_t offender_count;
	uint32_t laggard_count;
	bool is_cut; /* older entries fit too */
};

extern const struct codec_type history_entry_codec;
extern const struct codec_type history_filter_codec;
extern const struct codec_type history_list_codec;

/** The names of @entry's pods, with commas in between. */
const char *history_entry_pods(const struct history_entry *entry, struct arena *arena);

/* The words that JSON uses. */
const char *history_kind_name(enum history_kind kind);
const char *history_trigger_name(enum history_trigger trigger);
const char *incident_state_name(enum incident_state state);
