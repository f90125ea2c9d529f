/* SPDX-License-Identifier: MIT */
/* Writing a capture and its verdict in the format that was asked for. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "coordinator/report/options.h"
#include "protocol/message.h"

#define REPORT_FORMATS_HELP \
	"text (the default), json, markdown, html, folded, svg, pprof or chrometrace"

#define REPORT_GPU_FORMATS_HELP "text (the default), json, folded or chrometrace"

/** Check --format before any work is done. Return: 0, or -EINVAL with the formats in @err. */
int report_check_format(const char *format, struct error *err);

/** Likewise for a report with a profile. */
int report_check_gpu_format(const char *format, struct error *err);

/** True if the format, which has been checked, has a place for a model's summary. */
bool report_takes_summary(const char *format);

/** Print @summary, below text that is on standard output already. */
int report_summary(const struct summary *summary, struct error *err);

/** How a report on standard output should look. */
struct terminal_style report_terminal_style(void);

struct rendering {
	char *bytes; /* the caller frees them */
	size_t size;
	const char *media_type;
	const char *extension; /* for a file's name, without the dot */
};

/**
 * Make the report in memory, as it would be in a file. @verdict is NULL for a dump of threads.
 *
 * Return: 0, -EINVAL for the format, -ENOENT for the rank, -ENODATA if the format shows only stacks
 * and there are none, or -ENOMEM.
 */
int report_render(const struct capture *capture, const struct verdict *verdict,
		  const struct report_options *options, struct error *err, struct rendering *ret);

/*
 * The verdict on a large job is written where the capture is, so that the command need not wait for
 * that, decode it and judge it again.
 */

/** What to ask the coordinator for. It is empty unless the report is only the verdict, as text. */
struct text_request report_request_text(const struct report_options *options);

/** Make that report. Return: 0 or -ENOMEM. */
int report_render_text(const struct capture *capture, const struct verdict *verdict,
		       const struct text_request *request, bool has_job_text,
		       struct rendering *ret);

/** Print it, unless it holds anything that could steer a terminal. */
int report_print_text(const struct verdict_text *text, struct error *err);

/** Print or save a report. With no @verdict, it lists every thread, as for `dump`. */
int report_verdict(const struct capture *capture, const struct verdict *verdict,
		   const struct report_options *options, struct error *err);
