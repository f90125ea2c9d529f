// SPDX-License-Identifier: MIT
/* The one screen: verdict, culprits, victims, the next step, and what could not be seen. */
#include <sys/param.h>

#include "coordinator/analysis/explain/wording.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/terminal.h"

#define SHOWN_FINDINGS_MAX 3
#define SHOWN_ROWS_MAX 8
#define SHOWN_SIDES_MAX 4
#define SHOWN_GAPS_MAX 6
#define FUNCTION_COLUMNS_MAX 48
#define FUNCTION_COLUMNS_USUAL 28
#define SOURCE_COLUMNS_MIN 36
#define QUOTE_COLUMNS_MAX 180
#define FRAME_INDENT 6
#define RANKS_COLUMNS_MAX 20
#define MARGIN 10

enum column {
	COLUMN_COUNT,
	COLUMN_RANKS,
	COLUMN_OPERATION,
	COLUMN_GROUP,
	COLUMN_INPUT,
	COLUMN_FUNCTION,
	COLUMN_LOCATION,
	COLUMN_PASS,
	COLUMN_ON,
	COLUMNS,
};

static void write_heading(const struct report *report)
{
	static const enum ink inks[] = {
		[VERDICT_UNKNOWN] = INK_YELLOW, [VERDICT_HEALTHY] = INK_GREEN,
		[VERDICT_SLOW] = INK_YELLOW,	[VERDICT_STALLED] = INK_YELLOW,
		[VERDICT_HUNG] = INK_RED,	[VERDICT_FAILED] = INK_RED,
	};
	const struct verdict *verdict = report->verdict;
	unsigned int indent = strlen(label_status(verdict->status)) + 2;

	terminal_put(report, inks[verdict->status], label_status(verdict->status), indent);
	terminal_paragraph(
		report, indent,
		arena_printf(report->arena, "%s%s: %s",
			     label_job(report->arena, &report->capture->info.job),
			     label_since(report->arena, &report->options->style, verdict),
			     verdict->headline));
	if (!verdict->world_size)
		return;
	terminal_put(report, INK_PLAIN, "", indent);
	terminal_paragraph(
		report, indent,
		label_coverage(report->arena, &report->options->style, report->capture, verdict));
}

static void fill_cells(struct arena *arena, const struct wait_row *row, bool with_input,
		       const char *cells[COLUMNS])
{
	uint32_t count = rankset_size(&row->ranks);

	cells[COLUMN_COUNT] = arena_printf(arena, "%u rank%s", count, count == 1 ? " " : "s");
	cells[COLUMN_RANKS] = rankset_text(&row->ranks, arena, RANKS_COLUMNS_MAX);
	cells[COLUMN_OPERATION] = *row->operation ? row->operation : "-";
	cells[COLUMN_GROUP] = label_group(arena, row);
	cells[COLUMN_INPUT] = with_input ? row->input : "";
	cells[COLUMN_FUNCTION] = row->place ? label_function(arena, row->place) : "";
	cells[COLUMN_LOCATION] = row->place ? label_location(arena, row->place, false) : "";
	cells[COLUMN_PASS] = label_pass(arena, row);
	cells[COLUMN_ON] =
		row->on.range_count
			? arena_printf(arena, "wait%s for rank%s %s", count == 1 ? "s" : "",
				       rankset_size(&row->on) == 1 ? "" : "s",
				       rankset_text(&row->on, arena, RANKS_COLUMNS_MAX))
			: "";
	for (enum column column = 0; column < COLUMNS; column++)
		cells[column] = terminal_shorten(arena, cells[column], FUNCTION_COLUMNS_MAX);
}

/* A row too wide for the terminal goes on, from its function, on a second line. */
static void write_row(const struct report *report, const char *const cells[COLUMNS],
		      const unsigned int widths[COLUMNS], bool is_split)
{
	unsigned int owed = 4 + widths[COLUMN_COUNT] - terminal_width(cells[COLUMN_COUNT]);

	for (enum column column = 0; column < COLUMNS; column++) {
		if (is_split && column == COLUMN_FUNCTION &&
		    (*cells[COLUMN_FUNCTION] || *cells[COLUMN_PASS] || *cells[COLUMN_ON])) {
			fputc('\n', report->out);
			owed = 4 + widths[COLUMN_COUNT] + 2;
		}
		if (*cells[column]) {
			terminal_put(report, INK_PLAIN, "", owed);
			terminal_put(report, column == COLUMN_LOCATION ? INK_CYAN : INK_PLAIN,
				     cells[column], 0);
			owed = 0;
		}
		if (column == COLUMN_COUNT)
			owed = 2;
		else if (widths[column])
			owed += widths[column] + 2 - terminal_width(cells[column]);
	}
	fputc('\n', report->out);
}

static void write_table(const struct report *report, const struct wait_row *rows, uint32_t count,
			uint32_t most, bool with_input)
{
	const char *cells[SHOWN_ROWS_MAX][COLUMNS];
	unsigned int widths[COLUMNS] = { 0 }, total = 2;
	uint32_t shown = MIN(count, most), left_out = 0;

	for (uint32_t i = 0; i < shown; i++) {
		fill_cells(report->arena, &rows[i], with_input, cells[i]);
		for (enum column column = 0; column < COLUMNS; column++)
			widths[column] = MAX(widths[column], terminal_width(cells[i][column]));
	}
	for (enum column column = 0; column < COLUMNS; column++)
		total += widths[column] ? widths[column] + 2 : 0;
	for (uint32_t i = 0; i < shown; i++)
		write_row(report, cells[i], widths, total > report->width);

	for (uint32_t i = shown; i < count; i++)
		left_out += rankset_size(&rows[i].ranks);
	if (left_out)
		fprintf(report->out, "    and %s at other places (see --json)\n",
			wording_count(report->arena, left_out, "rank"));
}

/* The columns of a finding's frames. */
struct frame_columns {
	unsigned int function;
	unsigned int location; /* of those that have a source */
};

static struct frame_columns measure_frames(const struct report *report,
					   const struct finding *finding)
{
	struct frame_columns columns = { 0 };

	for_each_item(evidence, finding->evidence, finding->evidence_count) {
		struct evidence_line line = job_text_evidence(report, evidence);

		for_each_item(frame, &line.frames[0], line.frame_count) {
			unsigned int width = terminal_width(label_function(report->arena, *frame));

			/* A long name of a library's would leave no room for any source. */
			if (width <= FUNCTION_COLUMNS_USUAL)
				columns.function = MAX(columns.function, width);
			if (*job_text_source(report, *frame))
				columns.location = MAX(columns.location,
						       terminal_width(label_location(
							       report->arena, *frame, false)));
		}
	}
	return columns;
}

/* The source goes on a line of its own if too little of it fits. That of an innermost frame must
 * all fit. */
static void write_frame(const struct report *report, const struct frame *frame,
			struct frame_columns columns, bool is_innermost)
{
	struct arena *arena = report->arena;
	const char *function = terminal_shorten(arena, label_function(arena, frame),
						MIN(FUNCTION_COLUMNS_MAX, report->width / 2));
	const char *location = label_location(arena, frame, false),
		   *source = job_text_source(report, frame);
	unsigned int width = MAX(columns.function, terminal_width(function)) + 2;
	unsigned int used = FRAME_INDENT + width + columns.location + 2;
	unsigned int needed =
		MIN(terminal_width(source), is_innermost ? UINT16_MAX : SOURCE_COLUMNS_MIN);
	bool fits = *source && used + needed <= report->width;

	terminal_put(report, INK_PLAIN, "", FRAME_INDENT);
	terminal_put(report, INK_PLAIN, function, fits ? width : 0);
	if (fits) {
		terminal_put(report, INK_CYAN, location, columns.location + 2);
	} else {
		terminal_aside(report, INK_CYAN, FRAME_INDENT + terminal_width(function),
			       FRAME_INDENT + width, location);
		used = FRAME_INDENT + 4;
		terminal_put(report, INK_PLAIN, "", *source ? used : 0);
	}
	if (*source)
		fprintf(report->out, "%s\n", terminal_cut(arena, source, report->width - used));
}

static void write_evidence(const struct report *report, const struct finding *finding)
{
	struct frame_columns columns = measure_frames(report, finding);

	for_each_item(evidence, finding->evidence, finding->evidence_count) {
		struct evidence_line line = job_text_evidence(report, evidence);
		bool has_source = false;

		if (!line.text)
			continue;
		terminal_put(report, INK_PLAIN, "", 2);
		terminal_paragraph(report, 2, line.text);
		for_each_item(quote, &line.quotes[0], line.quote_count)
			terminal_job_text(report, line.is_only_quotes
							  ? terminal_cut(report->arena, *quote,
									 QUOTE_COLUMNS_MAX)
							  : *quote);
		for_each_item(frame, &line.frames[0], line.frame_count) {
			write_frame(report, *frame, columns, !has_source);
			has_source |= *job_text_source(report, *frame) != '\0';
		}
	}
}

static void write_finding(const struct report *report, const struct finding *finding)
{
	const char *title = label_role(report->verdict, finding);
	const char *who = label_finding(report->arena, finding);
	const char *rating =
		arena_printf(report->arena, "%s, confidence: %s", cause_name(finding->cause),
			     confidence_name(finding->confidence));
	unsigned int used = strlen(title) + 2 + terminal_width(who), needed = strlen(rating) + 3;

	fputc('\n', report->out);
	terminal_put(report, finding->is_blamed ? INK_RED : INK_YELLOW, title, strlen(title) + 2);
	if (used + needed > report->width) {
		terminal_wrap(report, INK_BOLD, strlen(title) + 2, strlen(title) + 2, who);
		fprintf(report->out, "  %s\n", rating);
	} else {
		terminal_put(report, INK_BOLD, who, 0);
		fprintf(report->out, "%*s\n",
			MAX((int)MIN(report->width, 100) - (int)used, (int)needed), rating);
	}

	write_evidence(report, finding);
	if (finding->side_count > 1) {
		fprintf(report->out, "  side by side:\n");
		write_table(report, finding->sides, finding->side_count, SHOWN_SIDES_MAX, true);
	}
	if (finding->cause == CAUSE_WAIT_CYCLE && finding->cycle_count) {
		terminal_put(report, INK_PLAIN, "", 2);
		terminal_paragraph(report, 2,
				   arena_printf(report->arena,
						"cycle, each waiting for the next: %s",
						label_cycle(report->arena, finding)));
	}
}

static void write_findings(const struct report *report)
{
	const struct verdict *verdict = report->verdict;
	uint32_t shown = MIN(verdict->finding_count, SHOWN_FINDINGS_MAX), blamed = 0;

	for_each_item(finding, verdict->findings, shown) {
		write_finding(report, finding);
		blamed += finding->is_blamed ? rankset_size(&finding->ranks) : 0;
	}
	if (blamed < rankset_size(&verdict->culprits))
		fprintf(report->out, "\nall culprits: %s (see --json)\n",
			rankset_text(&verdict->culprits, report->arena, report->width / 2));
	else if (shown < verdict->finding_count)
		fprintf(report->out, "\nmore findings, which blame no rank, are in --json\n");
}

static void write_note(const struct report *report, const char *title, const char *text)
{
	terminal_put(report, INK_BOLD, title, MARGIN);
	terminal_paragraph(report, MARGIN, text);
}

static void write_unseen(const struct report *report)
{
	const struct verdict *verdict = report->verdict;
	struct arena *arena = report->arena;
	const char *title = "NOT SEEN";

	for_each_item(absence, verdict->absences, verdict->absence_count) {
		if (absence->has_exited &&
		    rankset_contains(&verdict->culprits, absence->ranks.ranges->first))
			continue;
		write_note(report, title,
			   arena_printf(arena, "%s: %s", wording_ranks(arena, &absence->ranks),
					absence->why));
		title = "";
	}
	for_each_item(gap, verdict->gaps, MIN(verdict->gap_count, SHOWN_GAPS_MAX)) {
		write_note(report, title, label_gap(arena, gap));
		title = "";
	}
	if (verdict->gap_count > SHOWN_GAPS_MAX)
		write_note(report, title,
			   arena_printf(arena, "and %u more (see --json)",
					verdict->gap_count - SHOWN_GAPS_MAX));
}

/* The sides of a cycle often hold every rank, and then there is nobody left to list. */
static bool are_rows_shown_as_sides(const struct verdict *verdict)
{
	uint32_t listed = rankset_size(&verdict->culprits), shown = 0;

	if (verdict->finding_count != 1 || verdict->findings->side_count < 2 ||
	    verdict->findings->side_count > SHOWN_SIDES_MAX)
		return false;
	for_each_item(row, verdict->rows, verdict->row_count)
		listed += rankset_size(&row->ranks);
	for_each_item(side, verdict->findings->sides, verdict->findings->side_count)
		shown += rankset_size(&side->ranks);
	return listed == shown;
}

void text_write_verdict(const struct report *report)
{
	const struct verdict *verdict = report->verdict;
	const char *steps[LABEL_STEPS_MAX];
	uint32_t step_count = label_steps(report->arena, verdict, steps);

	write_heading(report);
	write_findings(report);
	if (verdict->row_count && !are_rows_shown_as_sides(verdict)) {
		fputc('\n', report->out);
		terminal_put(report, INK_BOLD, label_rows(verdict), 0);
		fputc('\n', report->out);
		write_table(report, verdict->rows, verdict->row_count, SHOWN_ROWS_MAX, false);
	}
	for_each_item(line, report->capture->info.remarks, job_text_remark_count(report)) {
		if (line == report->capture->info.remarks) {
			fputc('\n', report->out);
			terminal_put(report, INK_BOLD, "LOGGED", 0);
			fputc('\n', report->out);
		}
		terminal_job_text(report, line->text);
	}
	if (step_count || verdict->absence_count || verdict->gap_count)
		fputc('\n', report->out);
	for (uint32_t i = 0; i < step_count; i++)
		write_note(report, i ? "" : "NEXT", steps[i]);
	write_unseen(report);
}
