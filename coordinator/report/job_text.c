// SPDX-License-Identifier: MIT
#include "coordinator/report/job_text.h"

#include "base/hash.h"
#include "base/text.h"
#include "coordinator/analysis/ranks/rank_log.h"

struct source_table {
	struct index index;
	const char **texts;
	uint32_t count;
};

struct evidence_line job_text_evidence(const struct report *report,
				       const struct evidence_line *line)
{
	struct evidence_line shown = *line;

	if (report->options->has_job_text)
		return shown;
	shown.text = line->is_only_quotes ? NULL : line->text;
	shown.quote_count = 0;
	shown.frame_count = line->are_frames_quoted ? 0 : line->frame_count;
	return shown;
}

const char *job_text_source(const struct report *report, const struct frame *frame)
{
	const struct source_table *table = report->options->has_job_text ? report->sources : NULL;
	uint32_t number = table && frame
				  ? index_find(&table->index, hash_text(frame->line, frame->file))
				  : INDEX_NONE;

	return table && number < table->count ? table->texts[number] : "";
}

const char *job_text_message(const struct report *report, const struct exception *exception)
{
	return report->options->has_job_text ? exception->message : "";
}

uint32_t job_text_remark_count(const struct report *report)
{
	return report->options->has_job_text && !report->verdict->culprits.range_count
		       ? report->capture->info.remark_count
		       : 0;
}

struct excerpts job_text_logs(const struct report *report, const struct process *process)
{
	return process_logs(report->options->has_job_text ? process : NULL);
}

static void add_sources(struct source_table *table, struct arena *arena,
			const struct excerpts *excerpts)
{
	for_each_item(source, excerpts->sources, excerpts->source_count) {
		uint32_t number =
			index_add(&table->index, arena, hash_text(source->line, source->file));

		if (number == table->count)
			arena_push(arena, table->texts, table->count, source->text);
		else if (number < table->count && !text_equal(table->texts[number], source->text))
			table->texts[number] = "(this line differs between hosts)";
	}
}

void job_text_prepare(struct report *report)
{
	const struct capture *capture = report->capture;
	struct source_table *table = report->options->has_job_text
					     ? arena_new(report->arena, struct source_table, 1)
					     : NULL;

	for_each_item(process, capture->processes, table ? capture->process_count : 0)
		for_each_item(sample, process->samples, process->sample_count)
			if (sample->excerpts)
				add_sources(table, report->arena, sample->excerpts);
	report->sources = table;
}
