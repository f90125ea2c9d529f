/* SPDX-License-Identifier: MIT */
/* What a notification says. A job's text stays data in each of its forms. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "protocol/history.h"

#define NOTIFICATION_KEY_FORMAT "%016" PRIx64
#define NOTIFICATION_ROUTING_KEY_VARIABLE "HANGDX_PAGERDUTY_KEY"

/** The same for every event of @incident, whatever its ID and its verdict are by then. */
uint64_t notification_key(const struct history_entry *incident);

/** "hang" for an open @incident, and otherwise its state. */
const char *notification_event(const struct history_entry *incident);

/** The report of a hang, or a line about its end. The caller frees it. May be NULL. */
char *notification_text(const struct history_entry *incident, const struct capture *capture,
			const struct verdict *verdict, bool has_job_text);

/** Our environment, less the webhook's secrets and with the incident's facts. May be NULL. */
char **notification_environment(const struct history_entry *incident, struct arena *arena);
