// SPDX-License-Identifier: MIT
/*
 * The verdict for a ticket, in GitHub's flavour of Markdown.
 *
 * A word that is not plain prose goes in a code span. Unlike a backslash, that also keeps trackers
 * from turning "#4811" into a link to an issue, or "@name" into a mention.
 */
#include <ctype.h>
#include <sys/param.h>

#include "coordinator/analysis/explain/wording.h"
#include "coordinator/report/format.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"

#define SHOWN_FINDINGS_MAX 8
#define SHOWN_ROWS_MAX 24
#define RANKS_COLUMNS 60

static size_t longest_run_of_backticks(const char *text, size_t length)
{
	size_t longest = 0;

	for (size_t i = 0, run = 0; i < length; i++) {
		run = text[i] == '`' ? run + 1 : 0;
		longest = MAX(longest, run);
	}
	return longest;
}

static void put_backticks(FILE *out, size_t count)
{
	while (count--)
		fputc('`', out);
}

static void put_span(FILE *out, const char *text, size_t length)
{
	size_t run = longest_run_of_backticks(text, length);

	if (!length)
		return;
	put_backticks(out, run + 1);
	fputs(run ? " " : "", out);
	for (size_t i = 0; i < length; i++) /* a bar ends a table's cell even inside a span */
		if (text[i] == '|')
			fputs("\\x7c", out);
		else
			fputc(text[i], out);
	fputs(run ? " " : "", out);
	put_backticks(out, run + 1);
}

static void put_code(FILE *out, const char *text)
{
	put_span(out, text, strlen(text));
}

static bool is_prose(const char *word, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		bool is_inside = i && i + 1 < length;

		if (isalnum((unsigned char)word[i]) || (is_inside && strchr("-,'", word[i])))
			continue;
		if (!is_inside || word[i] != '.' || !isdigit((unsigned char)word[i + 1]))
			return false;
	}
	return true;
}

static void put_text(FILE *out, const char *text)
{
	while (*text) {
		size_t length = strcspn(text, " "), start = strspn(text, "("), end = length;

		while (end > start && strchr(".,:;)", text[end - 1]))
			end--;
		fwrite(text, 1, start, out);
		if (is_prose(text + start, end - start))
			fwrite(text + start, 1, end - start, out);
		else
			put_span(out, text + start, end - start);
		length += text[length] == ' ';
		fwrite(text + end, 1, length - end, out);
		text += length;
	}
}

static void write_line(FILE *out, const char *markup, const char *text)
{
	fputs(markup, out);
	put_text(out, text);
	fputc('\n', out);
}

static void write_block(const struct report *report, void (*write)(const struct report *report))
{
	const char *text = report_nested(report, write);
	size_t fence = MAX(3, longest_run_of_backticks(text, strlen(text)) + 1);

	fputc('\n', report->out);
	put_backticks(report->out, fence);
	fprintf(report->out, "text\n%s", text + (*text == '\n'));
	put_backticks(report->out, fence);
	fputc('\n', report->out);
}

static void write_table(const struct report *report, const struct wait_row *rows, uint32_t count)
{
	struct arena *arena = report->arena;

	fputs("\n| Count | Ranks | Operation | Group | Input | Where | Waiting for |\n"
	      "|--:|---|---|---|---|---|---|\n",
	      report->out);
	for_each_item(row, rows, MIN(count, SHOWN_ROWS_MAX)) {
		const char *cells[] = {
			row->operation, label_group(arena, row), row->input,
			arena_printf(arena, "%s%s%s",
				     row->place ? label_frame(arena, row->place) : "",
				     row->place && *row->pass ? ", " : "", label_pass(arena, row))
		};

		fprintf(report->out, "| %u | %s | ", rankset_size(&row->ranks),
			rankset_text(&row->ranks, arena, RANKS_COLUMNS));
		for_each_item(cell, &cells[0], ARRAY_SIZE(cells)) {
			put_code(report->out, *cell);
			fputs(" | ", report->out);
		}
		fprintf(report->out, "%s |\n", rankset_text(&row->on, arena, RANKS_COLUMNS));
	}
	if (count > SHOWN_ROWS_MAX)
		fprintf(report->out, "\n%u more rows are in `--format json`.\n",
			count - SHOWN_ROWS_MAX);
}

static void write_evidence(const struct report *report, struct evidence_line line)
{
	FILE *out = report->out;

	if (!line.text)
		return;
	write_line(out, "- ", line.text);
	for_each_item(quote, &line.quotes[0], line.quote_count) {
		fputs("  - > ", out);
		put_code(out, *quote);
		fputc('\n', out);
	}
	for_each_item(frame, &line.frames[0], line.frame_count) {
		const char *source = job_text_source(report, *frame);

		fputs("  - ", out);
		put_code(out, label_frame(report->arena, *frame));
		fputs(*source ? ": " : "", out);
		put_code(out, source);
		fputc('\n', out);
	}
}

static void write_finding(const struct report *report, const struct finding *finding)
{
	struct arena *arena = report->arena;
	FILE *out = report->out;

	fprintf(out, "\n### %s", label_role(report->verdict, finding));
	write_line(out, ": ", label_finding(arena, finding));
	fprintf(out, "\nCause: `%s`, confidence: %s\n\n", cause_name(finding->cause),
		confidence_name(finding->confidence));
	for_each_item(line, finding->evidence, finding->evidence_count)
		write_evidence(report, job_text_evidence(report, line));
	if (finding->cause == CAUSE_WAIT_CYCLE && finding->cycle_count)
		fprintf(out, "- cycle, each waiting for the next: `%s`\n",
			label_cycle(arena, finding));
	if (finding->side_count > 1)
		write_table(report, finding->sides, finding->side_count);
}

static void write_unseen(const struct report *report)
{
	const struct verdict *verdict = report->verdict;

	if (verdict->absence_count || verdict->gap_count)
		fputs("\n### NOT SEEN\n\n", report->out);
	for_each_item(absence, verdict->absences, verdict->absence_count)
		write_line(report->out, "- ",
			   arena_printf(report->arena, "%s: %s",
					wording_ranks(report->arena, &absence->ranks),
					absence->why));
	for_each_item(gap, verdict->gaps, verdict->gap_count)
		write_line(report->out, "- ", label_gap(report->arena, gap));
}

static void write_verdict(const struct report *report)
{
	const struct verdict *verdict = report->verdict;
	struct arena *arena = report->arena;
	const char *steps[LABEL_STEPS_MAX];
	uint32_t step_count = label_steps(arena, verdict, steps);

	write_line(report->out, "\n**Verdict:** ", verdict->headline);
	write_line(report->out, "\n**Seen:** ",
		   label_coverage(arena, &report->options->style, report->capture, verdict));
	for (uint32_t i = 0; i < step_count; i++)
		write_line(report->out, "\n**Next:** ", steps[i]);
	for_each_item(line, report->capture->info.remarks, job_text_remark_count(report)) {
		fputs("\n**Logged:** ", report->out);
		put_code(report->out, line->text);
		fputc('\n', report->out);
	}
	for_each_item(finding, verdict->findings, MIN(verdict->finding_count, SHOWN_FINDINGS_MAX))
		write_finding(report, finding);
	if (verdict->finding_count > SHOWN_FINDINGS_MAX)
		fprintf(report->out, "\nMore findings are in `--format json`. All culprits: %s\n",
			rankset_text(&verdict->culprits, arena, RANKS_COLUMNS));
	if (verdict->row_count) {
		fprintf(report->out, "\n### %s\n", label_rows(verdict));
		write_table(report, verdict->rows, verdict->row_count);
	}
	write_unseen(report);
}

void markdown_write(const struct report *report)
{
	write_line(report->out, "## ",
		   arena_printf(report->arena, "%s%s",
				label_title(report->arena, report->capture, report->verdict),
				report->verdict
					? label_since(report->arena, &report->options->style,
						      report->verdict)
					: ""));
	if (report->verdict)
		write_verdict(report);
	if (report->options->tree)
		write_block(report, text_write_tree);
	else if (!report->verdict || report->options->has_rank)
		write_block(report, text_write_threads);
	if (report->options->summary)
		write_block(report, text_write_summary);
	fprintf(report->out, "\nMade by hangdx from a capture of %s.\n",
		label_time(report->arena, report->capture->info.start_ns));
}
