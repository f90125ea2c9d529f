/* SPDX-License-Identifier: MIT */
/* --summarize and its flags, for the commands that take them. */
#pragma once

#include "base/flags.h"
#include "coordinator/http/chat.h"
#include "coordinator/http/http.h"
#include "coordinator/report/report.h"

/** Starts zeroed. */
struct summary_options {
	const char *endpoint;
	const char *model;
	int64_t timeout_ns;
	bool is_wanted;
	bool is_dry_run;
	bool has_job_text;
};

/* clang-format off */
/** Rows for a command's flags. */
#define OPTIONS_SUMMARY(options) \
	FLAG_HEADING("A summary by a language model"), \
	{ "summarize", 0, NULL, "Send a digest of the evidence to --endpoint, and add the model's " \
	  "answer", flag_switch, &(options).is_wanted, NULL }, \
	{ "endpoint", 0, "URL", "An OpenAI-compatible API, as in http://HOST:8000/v1; its key, if " \
	  "it needs one, goes in " CHAT_KEY_VARIABLE, http_flag_url, &(options).endpoint, \
	  "HANGDX_ENDPOINT" }, \
	{ "model", 0, "NAME", "The model to ask (default: the endpoint's own)", flag_text, \
	  &(options).model, "HANGDX_MODEL" }, \
	{ "summary-timeout", 0, "TIME", "How long to wait for the model (default: 60s)", \
	  flag_duration, &(options).timeout_ns, "HANGDX_SUMMARY_TIMEOUT" }, \
	{ "dry-run", 0, NULL, "Print what --summarize would send, and send nothing", flag_switch, \
	  &(options).is_dry_run, NULL }
/* clang-format on */

/** Return: 0, or EXIT_CODE_USAGE for flags that do not go together. */
int summarize_check_usage(const char *command, const struct summary_options *asking,
			  const char *format);

/** Write the report, with a summary if one is wanted. Return: @code, unless that fails. */
int summarize_and_report(const struct capture *capture, const struct verdict *verdict,
			 struct report_options report, const struct summary_options *asking,
			 enum exit_code code);
