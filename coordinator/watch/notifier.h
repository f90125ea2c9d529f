/* SPDX-License-Identifier: MIT */
/* Tells of an incident: through a command, a webhook and Kubernetes. It never blocks the loop. */
#pragma once

#include "base/loop.h"
#include "coordinator/watch/kubernetes_calls.h"
#include "coordinator/watch/webhook.h"

#define NOTIFIER_REPEAT_MS 30000

struct notifier;

struct notifier_config {
	const char *hang_command; /* for sh -c; or NULL */
	const char *end_command;
	const char *command_format; /* of the report that @hang_command reads */
	struct webhook webhook;
	struct kubernetes_settings kubernetes;
	uint32_t repeat_ms; /* between the posts of a hang to a webhook that needs repeats */
};

/** Every attempt to tell of the incident @id, of all events so far, has ended, well or not. */
typedef void (*notifier_callback)(void *context, uint64_t id);

/** @config must outlive the loop. */
int notifier_create(uv_loop_t *loop, const struct notifier_config *config,
		    notifier_callback callback, void *context, struct notifier **ret);

/**
 * Run the loop for some seconds at most, while deliveries are owed. Log those that still are. A
 * command that has begun counts as delivered.
 */
void notifier_finish(struct notifier *notifier);

/** A command that runs is left to finish. No callback follows. Accepts NULL. */
void notifier_close(struct notifier *notifier);

/**
 * Tell of a hang if @incident is open, and otherwise of its end, for which @capture and @verdict
 * may be NULL. The events of one incident are delivered in the order of these calls, so hand over
 * a hang as an open entry, and before its end. A hang that has a time of closing has already
 * recovered, so --on-hang, which may restart the job, is not run for it.
 *
 * Nothing is needed afterwards. A failure is logged.
 */
void notifier_send(struct notifier *notifier, const struct history_entry *incident,
		   const struct capture *capture, const struct verdict *verdict);

/** Go on repeating a hang that an earlier hangdx told of, if the webhook needs that. */
void notifier_resume(struct notifier *notifier, const struct history_entry *incident);

bool notifier_is_busy(const struct notifier *notifier);
