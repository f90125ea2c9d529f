/* SPDX-License-Identifier: MIT */
/* The flags that `watch` and `coordinator` share. */
#pragma once

#include "coordinator/analysis/thresholds.h"
#include "coordinator/cli/options.h"
#include "coordinator/watch/watch_context.h"

#define WATCH_DAY_NS (24 * NS_PER_S * 3600)
#define WATCH_URL_MAX 2048
#define WATCH_ROUTING_KEY_LENGTH 32

struct watch_options {
	struct watch_settings settings;
	char webhook[WATCH_URL_MAX];
	const char *webhook_format;
	char routing_key[WATCH_ROUTING_KEY_LENGTH + 1];
};

#define WATCH_OPTIONS_INIT                                                          \
	((struct watch_options){                                                    \
		.settings = {                                                       \
			.limits = { 2 * WATCH_DAY_NS, 90 * WATCH_DAY_NS, 1 << 30 }, \
			.notifier.command_format = "json",                          \
			.notifier.repeat_ms = NOTIFIER_REPEAT_MS,                   \
			.sample_interval_ns = 60 * NS_PER_S,                        \
			.patience_ns = PATIENCE_NS,                                 \
			.timeout_ns = OPTIONS_TIMEOUT_NS,                           \
		} })

int watch_flag_interval(const char *text, struct error *err, void *value);
int watch_flag_size(const char *text, struct error *err, void *value);
int watch_flag_format(const char *text, struct error *err, void *value);
int watch_flag_webhook(const char *text, struct error *err, void *value);
int watch_flag_webhook_format(const char *text, struct error *err, void *value);
int watch_flag_routing_key_file(const char *text, struct error *err, void *value);

/** Call this after the flags have been parsed. Return: 0, or as flags_refuse(). */
int watch_options_settle(const char *command, struct watch_options *options);

/* clang-format off */
/* The last of a command's common flags, then the groups of a watch. The last group is open. */
#define OPTIONS_WATCH(options) \
	{ "on-hang", 0, "COMMAND", "Run this shell command for each hang, with the report on " \
	  "its standard input", flag_text, &(options).settings.notifier.hang_command, \
	  "HANGDX_ON_HANG" }, \
	{ "webhook", 0, "FILE|URL", "Post each hang to the address in FILE, or to URL", \
	  watch_flag_webhook, (options).webhook, "HANGDX_WEBHOOK" }, \
	OPTION_PATIENCE((options).settings.patience_ns), \
	FLAG_HEADING("Notification"), \
	{ "on-hang-format", 0, "FORMAT", "Format of the report that --on-hang gets: json (the " \
	  "default), text, markdown, html, folded, svg, pprof or chrometrace", \
	  watch_flag_format, &(options).settings.notifier.command_format, \
	  "HANGDX_ON_HANG_FORMAT" }, \
	{ "on-end", 0, "COMMAND", "Run this shell command when a hang is over", flag_text, \
	  &(options).settings.notifier.end_command, "HANGDX_ON_END" }, \
	{ "webhook-format", 0, "FORMAT", "Format of the webhook's body, if its address does not " \
	  "show it: " WEBHOOK_FORMATS_HELP, watch_flag_webhook_format, &(options).webhook_format, \
	  "HANGDX_WEBHOOK_FORMAT" }, \
	{ "pagerduty-key-file", 0, "FILE", "Read PagerDuty's integration key from FILE (default: " \
	  "from the variable HANGDX_PAGERDUTY_KEY)", watch_flag_routing_key_file, \
	  (options).routing_key, "HANGDX_PAGERDUTY_KEY_FILE" }, \
	{ "send-job-text", 0, NULL, "Also send the job's exception messages, log lines and source " \
	  "to --webhook and --on-hang", flag_switch, \
	  &(options).settings.notifier.webhook.has_job_text, "HANGDX_SEND_JOB_TEXT" }, \
	FLAG_HEADING("Acting on Kubernetes"), \
	{ "kubernetes-events", 0, NULL, "Record each hang as an Event on the culprit's pod", \
	  flag_switch, &(options).settings.notifier.kubernetes.makes_events, \
	  "HANGDX_KUBERNETES_EVENTS" }, \
	{ "kubernetes-delete", 0, NULL, "Delete a pod that is blamed with high confidence", \
	  flag_switch, &(options).settings.notifier.kubernetes.deletes_pods, \
	  "HANGDX_KUBERNETES_DELETE" }, \
	{ "kubernetes-cordon", 0, NULL, "Cordon a node whose GPU is blamed with high confidence", \
	  flag_switch, &(options).settings.notifier.kubernetes.cordons_nodes, \
	  "HANGDX_KUBERNETES_CORDON" }, \
	FLAG_HEADING("The history"), \
	OPTION_NO_JOB_TEXT((options).settings.omits_job_text, "the history and its reports"), \
	{ "sample-interval", 0, "TIME", "Store a sample of each job this often; 0 for never " \
	  "(default: 60s)", watch_flag_interval, &(options).settings.sample_interval_ns, \
	  "HANGDX_SAMPLE_INTERVAL" }, \
	{ "keep-samples", 0, "AGE", "How long to keep samples (default: 2d)", option_age, \
	  &(options).settings.limits.sample_age_ns, "HANGDX_KEEP_SAMPLES" }, \
	{ "keep-incidents", 0, "AGE", "How long to keep incidents (default: 90d)", option_age, \
	  &(options).settings.limits.incident_age_ns, "HANGDX_KEEP_INCIDENTS" }, \
	{ "history-size", 0, "SIZE", "Keep the history below this size, by deleting the oldest " \
	  "samples and then the oldest incidents (default: 1G)", watch_flag_size, \
	  &(options).settings.limits.bytes, "HANGDX_HISTORY_SIZE" }
/* clang-format on */
