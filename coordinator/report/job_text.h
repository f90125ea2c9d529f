/* SPDX-License-Identifier: MIT */
/*
 * A job's own text in a report: exception messages, log lines and source lines.
 *
 * It may hold secrets. Every format gets it through these functions, which give none unless the
 * report's options ask for it.
 */
#pragma once

#include "coordinator/report/format.h"

/** @line as the report may show it. Its text is NULL if nothing is left of it. */
struct evidence_line job_text_evidence(const struct report *report,
				       const struct evidence_line *line);

/** The source of @frame's line, or "". @frame may be NULL. */
const char *job_text_source(const struct report *report, const struct frame *frame);

/** The message of @exception, or "". */
const char *job_text_message(const struct report *report, const struct exception *exception);

/** The logs of @process, or none. */
struct excerpts job_text_logs(const struct report *report, const struct process *process);

/** How many of the capture's remarks to show. Beside a culprit, they would only distract. */
uint32_t job_text_remark_count(const struct report *report);

/** Make what job_text_source() needs, in @report's arena. */
void job_text_prepare(struct report *report);
