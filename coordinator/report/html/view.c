// SPDX-License-Identifier: MIT
#include "coordinator/report/html/view.h"

#include <sys/param.h>

#include "coordinator/analysis/explain/coverage.h"
#include "coordinator/analysis/explain/group_positions.h"
#include "coordinator/analysis/operations/process_groups.h"
#include "coordinator/report/flame.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/label.h"
#include "coordinator/report/summary.h"

#define FLAME_BOXES_MAX 20000 /* and as many again that lead to a culprit; then it is cut */
#define LINEUPS_MAX 48
#define RANKS_COLUMNS 60

static json_t *view_rows(struct view *view, const struct wait_row *rows, uint32_t count)
{
	json_t *array = json_array();

	/* clang-format off */
	for_each_item(row, rows, count)
		array = json_with_item(array, json_pack("{so ss ss ss so ss so}",
			"ranks", json_of_ranges(view->report, &row->ranks),
			"operation", row->operation,
			"group", label_group(view->arena, row),
			"input", row->input,
			"frame", view_frame(view, row->place),
			"pass", label_pass(view->arena, row),
			"on", json_of_ranges(view->report, &row->on)));
	/* clang-format on */
	return array;
}

static json_t *view_evidence(struct view *view, const struct evidence_line *line)
{
	json_t *frames = json_array(), *quotes = json_array();

	for_each_item(frame, &line->frames[0], line->frame_count)
		frames = json_with_item(frames, view_frame(view, *frame));
	for_each_item(quote, &line->quotes[0], line->quote_count)
		quotes = json_with_item(quotes, json_string(*quote));
	return json_pack("{ss so so}", "text", line->text, "quotes", quotes, "frames", frames);
}

static json_t *view_finding(struct view *view, const struct finding *finding)
{
	json_t *evidence = json_array(), *ring = json_array();
	bool is_cycle = finding->cause == CAUSE_WAIT_CYCLE;

	for (uint32_t i = 0; is_cycle && i < finding->cycle_count; i++)
		ring = json_with_item(ring, json_integer(finding->cycle[i]));
	for_each_item(whole, finding->evidence, finding->evidence_count) {
		struct evidence_line line = job_text_evidence(view->report, whole);

		if (line.text)
			evidence = json_with_item(evidence, view_evidence(view, &line));
	}
	/* clang-format off */
	return json_pack("{so ss ss sb ss ss so so so ss}",
		"ranks", json_of_ranges(view->report, &finding->ranks),
		"role", label_role(view->report->verdict, finding),
		"who", label_finding(view->arena, finding),
		"blamed", finding->is_blamed,
		"cause", cause_name(finding->cause),
		"confidence", confidence_name(finding->confidence),
		"clues", evidence,
		"sides", view_rows(view, finding->sides, finding->side_count),
		"ring", ring,
		"cycle", is_cycle ? label_cycle(view->arena, finding) : "");
	/* clang-format on */
}

static json_t *view_verdict(struct view *view)
{
	const struct capture *capture = view->report->capture;
	const struct verdict *verdict = view->report->verdict;
	json_t *findings = json_array(), *absences = json_array(), *next = json_array();
	const char *steps[LABEL_STEPS_MAX];
	uint32_t step_count = label_steps(view->arena, verdict, steps);

	for (uint32_t i = 0; i < step_count; i++)
		next = json_with_item(next, json_string(steps[i]));
	for_each_item(line, view->report->capture->info.remarks,
		      job_text_remark_count(view->report))
		next = json_with_item(next,
				      json_string(arena_printf(view->arena, "the log also says: %s",
							       line->text)));
	for_each_item(finding, verdict->findings, verdict->finding_count)
		findings = json_with_item(findings, view_finding(view, finding));
	for_each_item(absence, verdict->absences, verdict->absence_count)
		absences = json_with_item(
			absences, json_pack("{sb so ss}", "exited", absence->has_exited, "ranks",
					    json_of_ranges(view->report, &absence->ranks), "why",
					    absence->why));
	/* clang-format off */
	return json_pack("{ss ss ss ss ss ss so so so so so}",
		"status", verdict_status_name(verdict->status),
		"cause", cause_name(verdict->cause),
		"word", label_status(verdict->status),
		"job", arena_printf(view->arena, "%s%s", label_job(view->arena, &capture->info.job),
				    label_since(view->arena, &view->report->options->style, verdict)),
		"headline", verdict->headline,
		"coverage", label_coverage(view->arena, &view->report->options->style,
					   capture, verdict),
		"next", next,
		"culprits", json_of_ranges(view->report, &verdict->culprits),
		"findings", findings,
		"rows", view_rows(view, verdict->rows, verdict->row_count),
		"absences", absences);
	/* clang-format on */
}

static json_t *view_box(struct view *view, const struct flame *flame, uint32_t number,
			uint32_t parent)
{
	const struct stack_tree_node *node = &flame->merge.nodes[number];
	const struct flame_box *box = &flame->boxes[number];
	bool has_ranks = node->ranks.range_count > 0;

	/* clang-format off */
	return json_pack("{sI so ss sf sf sI sI ss so sb}",
		"parent", (json_int_t)parent,
		"frame", view_frame(view, node->frame),
		"title", node->title,
		"left", box->left,
		"width", box->width,
		"threads", (json_int_t)node->thread_count,
		"ranks", (json_int_t)rankset_size(&node->ranks),
		"owners", flame_owners(view->arena, node, RANKS_COLUMNS),
		"rank", has_ranks ? json_integer(node->ranks.ranges->first) : json_null(),
		"culprit", box->only_culprits);
	/* clang-format on */
}

static json_t *view_flame(struct view *view)
{
	struct report_options options = { .all_frames = view->report->options->all_frames };
	struct report of_all_ranks = *view->report;
	struct flame flame;
	uint32_t count = 0;

	if (view->report->verdict)
		of_all_ranks.options = &options;
	if (!flame_make(&of_all_ranks, &flame))
		return json_null();

	uint32_t *numbers = arena_new(view->arena, uint32_t, flame.merge.node_count);
	json_t *boxes = json_array();

	for (uint32_t i = 0; numbers && i < flame.merge.node_count; i++) {
		uint32_t parent = numbers[flame.merge.nodes[i].parent];

		numbers[i] = INDEX_NONE;
		if (parent == INDEX_NONE ||
		    count >= FLAME_BOXES_MAX * (1U + flame.boxes[i].has_culprit))
			continue;
		numbers[i] = count++;
		boxes = json_with_item(boxes, view_box(view, &flame, i, parent));
	}
	return json_pack("{so sb}", "boxes", boxes, "cut",
			 flame.merge.is_cut || count < flame.merge.node_count);
}

static json_t *view_position(struct view *view, const struct group_position *position)
{
	const struct comm_group *group = position->view;
	bool is_one_rank = rankset_size(&position->ranks) == 1;
	json_t *collectives = json_array(), *transfers = json_array();

	for_each_item(operation, group->pending, group->pending_count) {
		if (operation->kind == OPERATION_COLLECTIVE)
			collectives = json_with_item(
				collectives,
				json_pack("{sI ss ss}", "sequence", (json_int_t)operation->sequence,
					  "name", operation->name, "input",
					  position->inputs_differ ? "" : operation->input));
		else
			transfers = json_with_item(
				transfers,
				json_string(is_one_rank ? label_operation(view->arena, operation)
							: operation->name));
	}
	/* clang-format off */
	return json_pack("{so sI sI sb sb so so}",
		"ranks", json_of_ranges(view->report, &position->ranks),
		"issued", (json_int_t)group->last_issued,
		"finished", (json_int_t)group->last_finished,
		"known", group->counts != COUNTS_UNKNOWN,
		"exact", group->counts == COUNTS_EXACT,
		"collectives", collectives,
		"transfers", transfers);
	/* clang-format on */
}

static json_t *view_kinds(struct view *view)
{
	struct group_positions *kinds;
	uint32_t count = group_positions_make(&view->table, &kinds), left_out = 0;
	json_t *array = json_array();

	for_each_item(kind, kinds, MIN(count, LINEUPS_MAX)) {
		json_t *positions = json_array();

		for_each_item(position, &kind->positions[0], kind->position_count)
			positions = json_with_item(positions, view_position(view, position));
		/* clang-format off */
		array = json_with_item(array, json_pack("{ss sI sb sI so}",
			"name", comm_group_label(kind->positions->view),
			"groups", (json_int_t)kind->group_count,
			"pending", kind->has_pending,
			"others", (json_int_t)kind->others,
			"positions", positions));
		/* clang-format on */
	}
	for (uint32_t i = LINEUPS_MAX; i < count; i++)
		left_out += kinds[i].group_count;
	return json_pack("{so sI}", "lineups", array, "leftOut", (json_int_t)left_out);
}

static json_t *view_gaps(struct view *view)
{
	struct gap *gaps;
	uint32_t count = capture_distinct_gaps(view->report->capture, view->arena, &gaps);

	return json_of_gaps(gaps, count);
}

static json_t *view_summary(struct view *view, const struct summary *summary)
{
	if (!summary)
		return json_null();
	return json_pack("{ss ss}", "caption", summary_caption(view->arena, summary), "text",
			 summary->text);
}

static json_t *view_whole(struct view *view)
{
	const struct report *report = view->report;
	const struct report_options *options = report->options;
	const struct job *job = &report->capture->info.job;

	/* clang-format off */
	return view_with_ranks(view, json_pack("{ss s{ss ss} ss ss so so so so so so so}",
		"title", label_title(view->arena, report->capture, report->verdict),
		"job", "id", job->id, "name", job->name,
		"time", label_time(view->arena, report->capture->info.start_ns),
		"version", HANGDX_VERSION,
		"openRank", options->has_rank ? json_integer(options->rank) : json_null(),
		"verdict", report->verdict ? view_verdict(view) : json_null(),
		"summary", view_summary(view, options->summary),
		"gpu", view_gpu(view),
		"gaps", view_gaps(view),
		"flame", view_flame(view),
		"groups", view_kinds(view)));
	/* clang-format on */
}

void view_write(const struct report *report)
{
	struct view view = { .report = report, .arena = report->arena };
	struct view_table *const tables[] = { &view.frames, &view.stacks, &view.threads,
					      &view.processes, &view.looks };
	json_auto_t *root = NULL;

	for_each_item(table, &tables[0], ARRAY_SIZE(tables))
		(*table)->items = json_array();
	if (rank_table_init(&view.table, report->capture, report->arena) == 0)
		root = view_whole(&view);
	for_each_item(table, &tables[0], ARRAY_SIZE(tables))
		json_decref((*table)->items);
	if (!root || json_dumpf(root, report->out, JSON_COMPACT | JSON_REAL_PRECISION(9)))
		report->arena->failed = true;
}
