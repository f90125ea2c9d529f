/* SPDX-License-Identifier: MIT */
/* The settings for watching, and what the watches over all jobs share. */
#pragma once

#include "coordinator/history/history_thread.h"
#include "coordinator/hub/hub.h"
#include "coordinator/watch/notifier.h"

#define UNMARKED_INCIDENTS_MAX 256 /* further ones are notified again after a restart */

struct watch_settings {
	struct history_limits limits;
	struct notifier_config notifier;
	int64_t sample_interval_ns; /* 0 for no periodic samples */
	int64_t patience_ns;	    /* for the analysis of every capture that gives none */
	int64_t timeout_ns;	    /* for a host that does not answer */
	enum backend backend;
	bool omits_job_text;

	/* Called for each incident that is notified. May be NULL. */
	void (*raised)(void *context, const struct history_entry *incident,
		       const struct capture *capture, const struct verdict *verdict);
	void *context;
};

struct watch_context {
	const struct watch_settings *settings;
	struct hub *hub;
	struct history_thread *history_thread;
	struct notifier *notifier;
	struct incident *incidents; /* those that are open, or have yet to be stored */

	/* Requests that are under way at the hub. */
	uint32_t snapshot_count;
	uint32_t sample_count;

	/* Tasks that are with the history's thread. */
	struct history_task pruning; /* its `run` is NULL unless it has */
	uint32_t unstored_sample_count;
	uint32_t query_count;
	uint32_t repeat_count;

	/* Incidents that were notified while the history could not note it. */
	uint64_t unmarked[UNMARKED_INCIDENTS_MAX];
	uint32_t unmarked_count;
	int64_t mark_after_ns;
};
