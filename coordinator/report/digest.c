// SPDX-License-Identifier: MIT
/* What a language model is told of a capture, most telling first; and its answer, as text. */
#include "coordinator/report/gpu.h"
#include "coordinator/report/pick.h"
#include "coordinator/report/terminal.h"

#define DIGEST_RANKS_MAX 3
#define SUMMARY_MARGIN 10

/* Columns cost tokens and tell a model nothing. */
static void put_squeezed(FILE *out, const char *text)
{
	for (const char *at = text; *at; at++)
		if (*at != ' ' || at - text < 2 || at[-1] != ' ' || at[-2] != ' ')
			fputc(*at, out);
}

void digest_write(const struct report *report)
{
	const uint32_t *ranks = pick_ranks(report);
	struct report_options options = { 0 };
	struct report part = *report;
	const struct verdict *verdict = report->verdict;
	uint32_t count = verdict->finding_count + verdict->row_count;

	if (report->options->profile) {
		put_squeezed(report->out, report_nested(report, gpu_text_write));
		return;
	}
	part.options = &options;
	part.is_brief = true;
	put_squeezed(report->out, report_nested(&part, text_write_verdict));
	for (uint32_t i = 0; ranks && i < count && i < verdict->world_size && i < DIGEST_RANKS_MAX;
	     i++) {
		options = (struct report_options){ .has_rank = true, .rank = ranks[i] };
		fputc('\n', report->out);
		put_squeezed(report->out, report_nested(&part, text_write_threads));
	}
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
