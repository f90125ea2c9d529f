/* SPDX-License-Identifier: MIT */
/* What each kind of webhook is sent. A job's text becomes no mention, link or markup in any. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "protocol/history.h"

#define WEBHOOK_FORMATS_HELP "json (the default), events, slack, teams, pagerduty or alertmanager"

enum webhook_format {
	WEBHOOK_JSON,	/* hangs only, for receivers that take every post for one */
	WEBHOOK_EVENTS, /* the same body, for ends too */
	WEBHOOK_SLACK,
	WEBHOOK_TEAMS,
	WEBHOOK_PAGERDUTY,
	WEBHOOK_ALERTMANAGER,
};

struct webhook {
	const char *url;	 /* a secret; NULL for no webhook */
	const char *routing_key; /* PagerDuty's, and a secret */
	enum webhook_format format;
	bool has_job_text; /* in its reports, and in those of the commands beside it */
};

/** Return: 0, or -EINVAL if no format has that name. */
int webhook_format_named(const char *name, enum webhook_format *ret);

/** The format that the service at @url takes, or WEBHOOK_JSON if the address does not tell. */
enum webhook_format webhook_format_of_url(const char *url);

/** True if @webhook is to be told that an incident has come to @state. */
bool webhook_takes(const struct webhook *webhook, enum incident_state state);

/** True if it forgets a hang that is not posted again and again. Its bodies need no capture. */
bool webhook_needs_repeats(const struct webhook *webhook);

/** @capture and @verdict may be NULL for an end. The caller frees the result, which may be NULL. */
char *webhook_body(const struct webhook *webhook, const struct history_entry *incident,
		   const struct capture *capture, const struct verdict *verdict);
