/* SPDX-License-Identifier: MIT */
/* An incident in memory, kept in step with its entry in the history. */
#pragma once

#include "coordinator/watch/office.h"

/** Start with zeros, which is no incident. */
struct incident {
	struct history_entry entry;
	struct arena arena;
	struct capture *unsaved; /* its capture, while the history has no room for it */
	bool is_unsaved;
	bool is_notified; /* before it had an ID */
};

/** Make it no incident again. What has not been saved is lost. */
void incident_deinit(struct incident *incident);

/** Take up a stored one. Return: 0 or -ENOMEM. */
int incident_adopt(struct incident *incident, const struct history_entry *entry);

/**
 * Open the incident, or give it newer evidence, and store it. With @is_worth_telling, notify unless
 * that has been done. It may take *@capture.
 */
void incident_record(struct incident *incident, struct office *office, struct capture **capture,
		     struct verdict *verdict, bool is_worth_telling);

/** Notify, from the stored capture. */
void incident_tell_again(const struct history_entry *entry, struct office *office);

/** Store the entry as it is now. Return: false if that has to be tried again. */
bool incident_save(struct incident *incident, struct office *office);

void incident_close(struct incident *incident, struct office *office, enum incident_state state);

/** Store a capture that is no incident's own, as @entry. Return: false after logging a failure. */
bool office_store(struct office *office, struct history_entry *entry,
		  const struct capture *capture);

/** Log a failure of the history's, unless there have been many. Return: true if @code is 0. */
bool office_check(struct office *office, int code, const struct error *err);
