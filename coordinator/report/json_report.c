// SPDX-License-Identifier: MIT
/* The verdict as JSON. docs/reference/reports.md lists the keys, which scripts depend on. */
#include "base/clock.h"
#include "coordinator/analysis/explain/coverage.h"
#include "coordinator/analysis/explain/stack_tree.h"
#include "coordinator/report/gpu_json.h"
#include "coordinator/report/job_text.h"
#include "coordinator/report/json_threads.h"
#include "coordinator/report/summary.h"

static json_t *json_of_seconds(int64_t duration_ns)
{
	int64_t duration_us = duration_ns / NS_PER_US;

	return json_real((double)duration_us / 1e6);
}

static json_t *json_of_place(const struct report *report, const struct frame *frame)
{
	const char *source = job_text_source(report, frame);

	return *source ? json_with_key(json_of_frame(frame), "source", json_string(source))
		       : json_of_frame(frame);
}

static json_t *json_of_rows(const struct report *report, const struct wait_row *rows,
			    uint32_t count)
{
	json_t *array = json_array();

	/* clang-format off */
	for_each_item(row, rows, count)
		array = json_with_item(array, json_pack("{so sI ss ss sI ss so ss so}",
			"ranks", json_of_ranges(report, &row->ranks),
			"count", (json_int_t)rankset_size(&row->ranks),
			"operation", row->operation,
			"group", row->group,
			"sequence", (json_int_t)row->sequence,
			"input", row->input,
			"frame", json_of_place(report, row->place),
			"pass", row->pass,
			"on", json_of_ranges(report, &row->on)));
	/* clang-format on */
	return array;
}

static json_t *json_of_evidence(const struct report *report, const struct finding *finding)
{
	json_t *array = json_array();

	for_each_item(evidence, finding->evidence, finding->evidence_count) {
		struct evidence_line line = job_text_evidence(report, evidence);

		if (!line.text)
			continue;

		json_t *frames = json_array(), *quotes = json_array();

		for_each_item(frame, &line.frames[0], line.frame_count)
			frames = json_with_item(frames, json_of_place(report, *frame));
		for_each_item(quote, &line.quotes[0], line.quote_count)
			quotes = json_with_item(quotes, json_string(*quote));
		array = json_with_item(array, json_pack("{ss so so}", "text", line.text, "quotes",
							quotes, "frames", frames));
	}
	return array;
}

static json_t *json_of_link_side(const struct link_side *side)
{
	return json_pack("{sI ss ss}", "rank", (json_int_t)side->rank, "host", side->host,
			 "adapter", side->adapter);
}

static json_t *json_of_finding(const struct report *report, const struct finding *finding)
{
	json_t *cycle = json_array(), *doubts = json_array(), *links = json_array();

	for_each_item(link, finding->links, finding->link_count)
		links = json_with_item(links,
				       json_pack("{so so}", "from", json_of_link_side(&link->from),
						 "to", json_of_link_side(&link->to)));
	for_each_item(rank, finding->cycle, finding->cycle_count)
		cycle = json_with_item(cycle, json_integer(*rank));
	for (unsigned int i = 0; i < DOUBT_COUNT; i++)
		if (finding->doubts & 1U << i)
			doubts = json_with_item(doubts, json_string(doubt_name(i)));
	/* clang-format off */
	return json_pack("{so sb ss ss ss so ss ss ss sI so so so so ss}",
		"ranks", json_of_ranges(report, &finding->ranks),
		"blamed", finding->is_blamed,
		"cause", cause_name(finding->cause),
		"confidence", confidence_name(finding->confidence),
		"rule", finding->rule,
		"doubts", doubts,
		"host", finding->host ? finding->host->name : "",
		"pod", finding->process ? finding->process->pod : "",
		"container", finding->process ? finding->process->container : "",
		"pid", (json_int_t)(finding->process ? finding->process->pid : 0),
		"evidence", json_of_evidence(report, finding),
		"sides", json_of_rows(report, finding->sides, finding->side_count),
		"cycle", cycle,
		"links", links,
		"next_step", finding->next_step);
	/* clang-format on */
}

static json_t *json_of_verdict(const struct report *report)
{
	const struct verdict *verdict = report->verdict;
	json_t *findings = json_array(), *logged = NULL;

	for_each_item(line, report->capture->info.remarks, job_text_remark_count(report))
		logged = json_with_item(logged ?: json_array(), json_string(line->text));
	for_each_item(finding, verdict->findings, verdict->finding_count)
		findings = json_with_item(findings, json_of_finding(report, finding));
	/* clang-format off */
	return json_pack("{ss ss ss ss so ss sI so so so so so* so}",
		"status", verdict_status_name(verdict->status),
		"cause", cause_name(verdict->cause),
		"confidence", confidence_name(verdict->confidence),
		"summary", verdict->summary,
		"culprits", json_of_ranks(&verdict->culprits),
		"next_step", verdict->next_step,
		"since_ns", (json_int_t)verdict->since_ns,
		"pause_s", json_of_seconds(verdict->pause_ns),
		"patience_s", verdict->patience_ns ? json_of_seconds(verdict->patience_ns) : json_null(),
		"longest_earlier_pause_s", json_of_seconds(verdict->longest_gap_ns),
		"findings", findings,
		"logged", logged,
		"waiting", json_of_rows(report, verdict->rows, verdict->row_count));
	/* clang-format on */
}

static json_t *json_of_coverage(const struct report *report)
{
	static const char *const sources[] = {
		[CAPTURE_LIVE] = "live", [CAPTURE_DUMPS] = "dumps", [CAPTURE_LOG] = "log"
	};
	const struct verdict *verdict = report->verdict;
	json_t *unseen = json_array();

	for_each_item(absence, verdict->absences, verdict->absence_count)
		unseen = json_with_item(unseen, json_pack("{so ss}", "ranks",
							  json_of_ranges(report, &absence->ranks),
							  "why", absence->why));
	/* clang-format off */
	return json_pack("{ss sI sI sI sI so so sb sb so}",
		"source", sources[report->capture->info.source],
		"start_ns", (json_int_t)report->capture->info.start_ns,
		"ranks_seen", (json_int_t)verdict->seen_count,
		"hosts", (json_int_t)verdict->host_count,
		"rounds", (json_int_t)verdict->round_count,
		"window_s", json_of_seconds(verdict->window_ns),
		"spread_s", json_of_seconds(verdict->spread_ns),
		"has_stacks", verdict->has_stacks,
		"has_recorder", verdict->has_recorder,
		"ranks_not_seen", unseen);
	/* clang-format on */
}

/* A flat list with parents by index: a stack can be deeper than a parser lets JSON nest. */
static json_t *with_tree(const struct report *report, json_t *root)
{
	json_t *nodes = json_array(), *classes = json_array();
	struct stack_tree merge;

	if (stack_tree_make(report->capture, report->options->all_frames, report->arena, &merge))
		merge = (struct stack_tree){ 0 };
	/* clang-format off */
	for_each_item(node, merge.nodes, merge.node_count)
		nodes = json_with_item(nodes, json_pack("{so ss so so sI}",
			"parent", node == merge.nodes ? json_null() : json_integer(node->parent),
			"title", node->title,
			"frame", json_of_frame(node->frame),
			"ranks", json_of_ranges(report, &node->ranks),
			"threads", (json_int_t)node->thread_count));
	for_each_item(class, merge.classes, merge.class_count)
		classes = json_with_item(classes, json_pack("{so ss so}",
			"ranks", json_of_ranges(report, &class->ranks),
			"call", class->call,
			"frame", json_of_frame(class->place)));
	/* clang-format on */
	return json_with_key(json_with_key(root, "classes", classes), "tree", nodes);
}

static json_t *with_verdict(const struct report *report, json_t *root)
{
	const struct job *job = &report->capture->info.job;
	const char *path = report->options->saved_as;

	root = json_with_key(root, "job",
			     json_pack("{ss sI ss ss ss ss}", "id", job->id, "world_size",
				       (json_int_t)report->verdict->world_size, "name", job->name,
				       "launcher", job->launcher, "namespace", job->pod_namespace,
				       "owner", job->owner));
	root = json_with_key(root, "verdict", json_of_verdict(report));
	root = json_with_key(root, "capture", json_of_coverage(report));
	if (path)
		root = json_with_key(root, "saved_as",
				     json_string(arena_text(report->arena, path, strlen(path))));
	return root;
}

static json_t *json_of_processes(const struct report *report)
{
	json_auto_t *stacks = json_object();
	json_t *array = json_array();

	for_each_item(process, report->capture->processes, report->capture->process_count)
		if (report_lists_process(report, process))
			array = json_with_item(array, json_of_process(report, process, stacks));
	return array;
}

static json_t *json_of_report(const struct report *report)
{
	const struct summary *summary = report->options->summary;
	json_t *root = json_pack("{si}", "schema", JSON_SCHEMA);
	struct gap *gaps;
	uint32_t gap_count = capture_distinct_gaps(report->capture, report->arena, &gaps);

	if (report->verdict)
		root = with_verdict(report, root);
	if (summary)
		root = json_with_key(
			root, "model_summary",
			json_pack("{ss ss}", "model", summary->model, "text", summary->text));
	root = json_with_key(root, "not_seen", json_of_gaps(gaps, gap_count));
	if (!report->verdict || report->options->has_rank)
		root = json_with_key(root, "processes", json_of_processes(report));
	return report->options->tree ? with_tree(report, root) : root;
}

void json_write(const struct report *report)
{
	const struct gpu_profile *profile = report->options->profile;
	struct report shown = *report;

	if (profile && profile->hang)
		shown.verdict = profile->hang;

	json_auto_t *root = json_of_report(&shown);

	if (profile)
		root = json_with_key(root, "gpu", gpu_json_of_profile(report->capture, profile));
	if (!root || json_dumpf(root, report->out, JSON_INDENT(1) | JSON_REAL_PRECISION(12)))
		report->arena->failed = true;
	fputc('\n', report->out);
}
