/* SPDX-License-Identifier: MIT */
/* Tasks for the history's thread: storing samples, pruning, and answering queries. None blocks. */
#pragma once

#include "coordinator/watch/watch_context.h"

/** Judge *@capture and store it as a sample. It is taken, unless the disk is too far behind. */
void history_tasks_add_sample(struct watch_context *shared, struct capture **capture);

/** Delete what is past the history's limits, unless that is under way. */
void history_tasks_prune(struct watch_context *shared);

/** Note that every attempt to notify of the incident @id has ended. */
void history_tasks_mark_notified(struct watch_context *shared, uint64_t id);

/** Repeat those notes that the history has refused, if that is due at the monotonic @now_ns. */
void history_tasks_mark_again(struct watch_context *shared, int64_t now_ns);

/** These two are for struct hub_observer. */
struct history_query *history_tasks_query(struct watch_context *shared, const struct query *query,
					  uint32_t uid, hub_callback callback, void *context);
void history_tasks_cancel(struct history_query *history_query);

/**
 * On the history's thread: judge @capture, and put it in @history as @entry, of which only the ID
 * changes.
 */
int history_tasks_put_judged(struct history *history, struct history_entry *entry,
			     const struct capture *capture, struct error *err);
