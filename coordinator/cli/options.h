/* SPDX-License-Identifier: MIT */
/*
 * The flags that several commands share, as rows for a command's table:
 *
 *	struct options options = OPTIONS_INIT;
 *	const struct flag flags[] = { OPTION_JSON(options), OPTION_PID(options, "the process") };
 */
#pragma once

#include "base/clock.h"
#include "base/flags.h"
#include "protocol/backend.h"

#define OPTIONS_DURATION_NS (5 * NS_PER_S)
#define OPTIONS_TIMEOUT_NS (10 * NS_PER_S)

struct options {
	const char *format;
	const char *output; /* NULL if not given, as is other text */
	const char *job;
	uint32_t pid; /* 0 if not given */
	int64_t duration_ns;
	int64_t timeout_ns;
	int64_t patience_ns; /* 0 if not given */
	enum backend backend;
	bool may_ptrace;
	bool omits_job_text;
};

#define OPTIONS_INIT                                           \
	((struct options){ .format = "text",                   \
			   .duration_ns = OPTIONS_DURATION_NS, \
			   .timeout_ns = OPTIONS_TIMEOUT_NS })

/** True if the text @value of a flag came from @variable, and not from the command line. */
bool option_is_from_variable(const char *value, const char *variable);

int option_json(const char *text, struct error *err, void *value);
int option_text_or_json(const char *text, struct error *err, void *value);
int option_patience(const char *text, struct error *err, void *value);
int option_age(const char *text, struct error *err, void *value); /* a duration, or days: 30d */
int option_history_limit(const char *text, struct error *err, void *value); /* uint32_t */
int option_backend(const char *text, struct error *err, void *value);

/* clang-format off */
#define OPTION_JSON(options) \
	{ "json", 'j', NULL, "The same as --format json", option_json, &(options).format, NULL }
#define OPTION_FORMAT(options, help) \
	{ "format", 'f', "FORMAT", help, flag_text, &(options).format, "HANGDX_FORMAT" }
#define OPTIONS_TEXT_OR_JSON(options) \
	{ "format", 'f', "text|json", "How to print it (default: text)", option_text_or_json, \
	  &(options).format, NULL }, \
	OPTION_JSON(options)
#define OPTION_OUTPUT(options, help) \
	{ "output", 'o', "FILE", help, flag_text, &(options).output, NULL }
#define OPTION_PID(options, help) \
	{ "pid", 'p', "PID", help, flag_pid, &(options).pid, NULL }
#define OPTION_TIMEOUT(options) \
	{ "timeout", 0, "TIME", "The longest total wait for hosts and files that do not answer " \
	  "(default: 10s)", flag_duration, &(options).timeout_ns, "HANGDX_TIMEOUT" }
#define OPTION_PATIENCE(patience_ns) \
	{ "patience", 0, "TIME", "How long a stall with no sign of work lasts before it is a hang " \
	  "(default: 120s)", option_patience, &(patience_ns), "HANGDX_PATIENCE" }
#define OPTION_BACKEND(options) \
	{ "backend", 0, "auto|bpf|proc", "How to read stacks (default: auto, which is BPF where " \
	  "it is allowed)", option_backend, &(options).backend, "HANGDX_BACKEND" }
#define OPTION_PTRACE(options) \
	{ "ptrace", 0, NULL, "Pause a running thread for a moment, where nothing else can read " \
	  "its stack", flag_switch, &(options).may_ptrace, NULL }
#define OPTION_ALL_FRAMES(report) \
	{ "all-frames", 0, NULL, "Show all frames, also those of Python, libraries and the kernel", \
	  flag_switch, &(report).all_frames, NULL }
#define OPTION_NO_JOB_TEXT(omits, where) \
	{ "no-job-text", 0, NULL, "Leave the job's exception messages, log lines and source out " \
	  "of " where, flag_switch, &(omits), "HANGDX_NO_JOB_TEXT" }
#define OPTION_STATE_DIR(folder) \
	{ "state-dir", 0, "DIR", "The coordinator's folder, with its key, the list of allowed " \
	  "keys and the history", flag_text, &(folder), "HANGDX_STATE_DIR" }
/* clang-format on */
