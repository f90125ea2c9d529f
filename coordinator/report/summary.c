// SPDX-License-Identifier: MIT
#include "coordinator/report/summary.h"

#include <string.h>

#include "coordinator/report/terminal.h"

#define SUMMARY_MARGIN 10

const char *summary_caption(struct arena *arena, const struct summary *summary)
{
	const char *name = *summary->model ? arena_printf(arena, " (%s)", summary->model) : "";

	return arena_printf(arena,
			    "written by a language model%s; it may be wrong, and is no part of the "
			    "verdict",
			    name);
}

/* Every line is behind a bar, so that none can pass for part of the verdict. */
void text_write_summary(const struct report *report)
{
	const struct summary *summary = report->options->summary;

	fputc('\n', report->out);
	terminal_put(report, INK_BOLD, "SUMMARY", SUMMARY_MARGIN);
	terminal_paragraph(report, SUMMARY_MARGIN, summary_caption(report->arena, summary));
	for (const char *line = summary->text; *line; line = strchr(line, '\n') + 1)
		terminal_quote(report,
			       arena_printf(report->arena, "%.*s", (int)strcspn(line, "\n"), line));
}
