/* SPDX-License-Identifier: MIT */
/*
 * An incident in memory. Its changes are stored, and then logged and notified, by themselves. If
 * the disk is full or slow, they are notified first and stored when that can be done.
 */
#pragma once

#include "coordinator/watch/watch_context.h"

/**
 * Take up a stored @entry, or begin with one that has only a trigger, for incident_record() to
 * open.
 *
 * @shared owns the incidents, and incidents_advance() may free any that is not open. Return: NULL
 * if there is no memory.
 */
struct incident *incident_create(struct watch_context *shared, const struct history_entry *entry);

/** Take up an open @entry of a writer that is gone, and store it as ours. */
struct incident *incident_resume(struct watch_context *shared, const struct history_entry *entry);

/** The open incident of @job, or NULL. */
struct incident *incident_of(const struct watch_context *shared, const struct job *job);

const struct history_entry *incident_entry(const struct incident *incident);

/** When its stall began, as far as that is known. It may have been found much later. */
int64_t incident_began_ns(const struct incident *incident);

/** Open the incident, or give it newer evidence, which it takes. */
void incident_record(struct incident *incident, struct capture **capture, struct verdict **verdict);

/** Notify of its newest evidence, even if it has been notified before. Its end then follows. */
void incident_notify(struct incident *incident);

/**
 * Note that @timeout belongs to it, and that the timeout captures from around @processed_ns have
 * been processed. It takes *@after_timeout, which may be NULL, and is notified unless that has been
 * done.
 */
void incident_time_out(struct incident *incident, const struct alarm *timeout, int64_t processed_ns,
		       struct capture **after_timeout);

/** Does nothing unless it is open. Accepts NULL. */
void incident_close(struct incident *incident, enum incident_state state);

/** The incident after @previous, or the first for NULL. The history may lag behind them. */
struct incident *incidents_next(const struct watch_context *shared,
				const struct incident *previous);

/** Store and notify what is due. Call it several times a second. */
void incidents_advance(struct watch_context *shared);

/** True while a notification has yet to begin. */
bool incidents_await_notification(const struct watch_context *shared);

/** Make a last attempt to store them all, which blocks for some seconds at most. What the history
 * does not take is saved as a temporary file. They are freed, unless its disk is stuck. */
void incidents_finish(struct watch_context *shared);

/** Notify of the end of @entry, if it has one. With @tells_hang, first of its stored capture. */
void incident_notify_again(struct watch_context *shared, const struct history_entry *entry,
			   bool tells_hang);
