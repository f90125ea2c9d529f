/* SPDX-License-Identifier: MIT */
/* What the writer of a format is given. A new format is a writer and a row in report.c. */
#pragma once

#include "coordinator/analysis/verdict.h"
#include "coordinator/report/options.h"

#define REPORT_WIDTH_DEFAULT 100

struct report {
	const struct capture *capture;
	const struct verdict *verdict; /* NULL for a dump of threads */
	const struct report_options *options;
	struct arena *arena; /* scratch, in which a writer shows that it ran out of memory */
	FILE *out;
	const struct sample *sample;	    /* for a nested writer that shows only one */
	const struct source_table *sources; /* see job_text.h */
	unsigned int width;		    /* columns */
	bool has_colour;
	bool is_brief; /* list only main threads, and those that run Python or are blocked */
};

void text_write_verdict(const struct report *report);
void text_write_threads(const struct report *report);
void text_write_tree(const struct report *report);
void text_write_summary(const struct report *report);
void json_write(const struct report *report);
void markdown_write(const struct report *report);
void html_write(const struct report *report);
void view_write(const struct report *report); /* see html/view.h */
void chrometrace_write(const struct report *report);

/* These write nothing if there are no stacks. */
void folded_write(const struct report *report);
void folded_write_profile(const struct report *report); /* weighted by nanoseconds */
void svg_write(const struct report *report);
void pprof_write(const struct report *report);

/** What @write makes of @report, which the caller frees. Return: 0, or -ENOMEM with nothing. */
int report_run_writer(struct report report, void (*write)(const struct report *report), char **ret,
		      size_t *ret_size);

/** What @write makes of @report, as plain text in its arena: for one format inside another. */
const char *report_nested(const struct report *report, void (*write)(const struct report *report));

/** True if the threads of @process are among those that @report is to list. */
bool report_lists_process(const struct report *report, const struct process *process);
