/* SPDX-License-Identifier: MIT */
/* A language model's summary of the evidence, from an OpenAI-compatible endpoint. */
#pragma once

#include "base/arena.h"
#include "base/flags.h"
#include "coordinator/http/http.h"

#define SUMMARY_DIGEST_BYTES_MAX 12000 /* about 4,000 tokens */
#define SUMMARY_BYTES_MAX 4000
#define SUMMARY_KEY_VARIABLE "HANGDX_API_KEY"

/** Starts zeroed. */
struct summary_options {
	const char *endpoint;
	const char *model;
	int64_t timeout_ns;
	bool is_wanted;
	bool is_dry_run;
};

/* clang-format off */
/** Rows for a command's flags. */
#define OPTIONS_SUMMARY(options) \
	{ "summarize", 0, NULL, "Send a digest of the evidence to --endpoint, and add the model's " \
	  "answer", flag_switch, &(options).is_wanted, NULL }, \
	{ "endpoint", 0, "URL", "An OpenAI-compatible API, as in http://HOST:8000/v1; its key, if " \
	  "it needs one, goes in " SUMMARY_KEY_VARIABLE, http_flag_url, &(options).endpoint, \
	  "HANGDX_ENDPOINT" }, \
	{ "model", 0, "NAME", "The model to ask (default: the endpoint's own)", flag_text, \
	  &(options).model, "HANGDX_MODEL" }, \
	{ "summary-timeout", 0, "TIME", "How long to wait for the model (default: 60s)", \
	  flag_duration, &(options).timeout_ns, "HANGDX_SUMMARY_TIMEOUT" }, \
	{ "dry-run", 0, NULL, "Print what --summarize would send, and send nothing", flag_switch, \
	  &(options).is_dry_run, NULL }
/* clang-format on */

struct summary {
	const char *model; /* its name, or "" */
	const char *text;  /* lines that end in '\n' and are otherwise safe to print */
};

/** Return: 0, or EXIT_CODE_USAGE for flags that do not go together. */
int summary_check_usage(const char *command, const struct summary_options *options);

/** For --dry-run: the body of the request for @digest, on standard output. Return: an exit code. */
int summary_print_request(const struct summary_options *options, const char *digest);

/**
 * Ask the model about @digest, of which SUMMARY_DIGEST_BYTES_MAX are sent, and wait.
 *
 * Return: the answer, in @arena; or NULL, having said why on standard error.
 */
const struct summary *summary_ask(const struct summary_options *options, const char *digest,
				  struct arena *arena);

/** What a summary is headed with, wherever it is shown. */
const char *summary_caption(struct arena *arena, const struct summary *summary);
