// SPDX-License-Identifier: MIT
#include "coordinator/report/model_prompt.h"

#include "coordinator/report/gpu_text.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/rank_choice.h"

#define PROMPT_RANKS_MAX 3

/* Columns cost tokens and tell a model nothing. */
static void put_squeezed(FILE *out, const char *text)
{
	for (const char *at = text; *at; at++)
		if (*at != ' ' || at - text < 2 || at[-1] != ' ' || at[-2] != ' ')
			fputc(*at, out);
}

static void write_prompt(const struct report *report)
{
	const uint32_t *ranks = rank_choice_order(report);
	struct report_options options = { .has_job_text = report->options->has_job_text };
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
	for (uint32_t i = 0; ranks && i < count && i < verdict->world_size && i < PROMPT_RANKS_MAX;
	     i++) {
		options.has_rank = true;
		options.rank = ranks[i];
		fputc('\n', report->out);
		put_squeezed(report->out, report_nested(&part, text_write_threads));
	}
}

const char *model_prompt_make(const struct capture *capture, const struct verdict *verdict,
			      const struct gpu_profile *profile, bool has_job_text,
			      struct arena *arena)
{
	struct report_options options = { .profile = profile, .has_job_text = has_job_text };
	struct report report = {
		.capture = capture, .verdict = verdict, .options = &options, .arena = arena
	};

	job_text_prepare(&report);
	return report_nested(&report, write_prompt);
}
