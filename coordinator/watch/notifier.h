/* SPDX-License-Identifier: MIT */
/* Tells of an incident: through a command, a webhook, both or neither. It never blocks the loop. */
#pragma once

#include "base/loop.h"
#include "coordinator/analysis/verdict.h"
#include "protocol/history.h"

struct notifier;

struct notifier_config {
	const char *command; /* for sh -c; or NULL */
	const char *command_format;
	const char *webhook; /* a secret; or NULL */
	bool is_slack;
};

/** Every attempt to tell of the incident @id has ended, well or not. */
typedef void (*notifier_callback)(void *context, uint64_t id);

/** @config must outlive the loop. */
int notifier_create(uv_loop_t *loop, const struct notifier_config *config,
		    notifier_callback callback, void *context, struct notifier **ret);

/** Run the loop for some seconds at most, while webhooks are owed. Log those that still are. */
void notifier_finish(struct notifier *notifier);

/** A command that runs is left to finish. No callback follows. Accepts NULL. */
void notifier_close(struct notifier *notifier);

/** Nothing is needed afterwards. A failure is logged. */
void notifier_send(struct notifier *notifier, const struct history_entry *incident,
		   const struct capture *capture, const struct verdict *verdict);

bool notifier_is_busy(const struct notifier *notifier);
