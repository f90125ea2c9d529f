/* SPDX-License-Identifier: MIT */
/* A language model's summary of the evidence, from an OpenAI-compatible endpoint. */
#pragma once

#include "base/arena.h"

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

struct summary {
	const char *model; /* its name, or "" */
	const char *text;  /* lines that end in '\n' and are otherwise safe to print */
};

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
