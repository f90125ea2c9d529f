/* SPDX-License-Identifier: MIT */
/*
 * Stored samples and incidents, and the timeout captures that incidents are made from.
 *
 * A call that returns 0 has reached the disk. One that fails has changed nothing there. Calls block
 * for as long as the disk takes.
 */
#pragma once

#include "coordinator/hub/requests/query_result.h"
#include "protocol/message.h"

#define TIMEOUT_CAPTURE_SPAN_NS (60 * NS_PER_S) /* timeouts that are closer than this are one */

struct history;

struct history_limits {
	int64_t sample_age_ns;
	int64_t incident_age_ns;
	uint64_t bytes; /* past this, the oldest samples go, and then the oldest incidents */
};

/**
 * Open the history in @folder, or for NULL one in memory. With @limits it can be written, and is
 * made if it is absent.
 */
int history_create(const char *folder, const struct history_limits *limits, struct error *err,
		   struct history **ret);

/**
 * The same with @limits, but nothing is opened before history_mend(). Until that succeeds, every
 * call fails. @writer is a random number other than 0, and @folder must outlive the history.
 */
int history_create_closed(const char *folder, const struct history_limits *limits, uint64_t writer,
			  struct history **ret);

/** Open the file if it is not open, or has failed or moved. A damaged one is set aside. It logs. */
void history_mend(struct history *history);

/** How often the file has been replaced by one that lacks what was stored before. */
uint32_t history_file_count(const struct history *history);

void history_destroy(struct history *history);
DEFINE_CLEANUP(struct history, history_destroy)

/**
 * Add @entry and give it its ID, or if it has one, replace it. @capture is NULL to keep
 * the stored capture. On a full disk, samples make way.
 */
int history_put(struct history *history, struct history_entry *entry, const struct capture *capture,
		struct error *err);

/** Delete what is past the limits. */
int history_prune(struct history *history, struct error *err);

/* These show only the jobs of @uid, or of ANY_USER. Lists are allocated in @arena. */

int history_list(struct history *history, const struct history_filter *filter, uint32_t uid,
		 struct arena *arena, struct error *err, struct history_list *ret);

/** Return: 0, or -ENOENT for an entry that is not there or is another user's. */
int history_load(struct history *history, uint64_t id, uint32_t uid, struct error *err,
		 struct capture **ret);

/** Fill @answer for a QUERY_HISTORY or a QUERY_STORED, as those two do. Return: its error's code.
 */
int history_answer(struct history *history, const struct query *query, uint32_t uid,
		   struct query_result *answer);

/** Note that every attempt to notify of the incident @id has ended. */
int history_mark_notified(struct history *history, uint64_t id, struct error *err);

/**
 * List the incidents that are open, those whose notification is owed, and those of which only the
 * end is. Those of a writer that is still alive are left out.
 */
int history_list_unfinished(struct history *history, struct arena *arena, struct error *err,
			    struct history_list *ret_open, struct history_list *ret_owed,
			    struct history_list *ret_owed_ends);

/** The last incident of @job to begin by @time_ns. Its ID is 0 if there is none. */
int history_find_incident(struct history *history, const struct job *job, int64_t time_ns,
			  struct arena *arena, struct error *err, struct history_entry *ret);

/** A timeout capture, and the host that sent it. */
struct stored_timeout_capture {
	const char *host;
	struct timeout_capture timeout_capture;
	bool is_new; /* set when it is added, unless it was there already */
};

/** Add them all in one transaction. */
int history_add_timeout_captures(struct history *history, struct stored_timeout_capture *records,
				 size_t count, struct error *err);

/** The timeout captures of @job from within TIMEOUT_CAPTURE_SPAN_NS of @time_ns, oldest first. */
int history_list_timeout_captures(struct history *history, const struct job *job, int64_t time_ns,
				  struct arena *arena, struct error *err,
				  struct stored_timeout_capture **ret, uint32_t *ret_count);

/** Note that those have been made into an incident. */
int history_mark_processed(struct history *history, const struct job *job, int64_t time_ns,
			   struct error *err);

/** For each job, the oldest timeout capture that has not been processed. */
int history_list_pending(struct history *history, struct arena *arena, struct error *err,
			 struct stored_timeout_capture **ret, uint32_t *ret_count);
