// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/findings.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "coordinator/analysis/explain/coverage.h"
#include "coordinator/analysis/explain/exception_evidence.h"
#include "coordinator/analysis/explain/gpu_evidence.h"
#include "coordinator/analysis/explain/hardware_evidence.h"
#include "coordinator/analysis/explain/host_faults.h"
#include "coordinator/analysis/explain/link_evidence.h"
#include "coordinator/analysis/explain/logged_evidence.h"
#include "coordinator/analysis/explain/operation_evidence.h"
#include "coordinator/analysis/explain/reasons.h"
#include "coordinator/analysis/explain/thread_evidence.h"
#include "coordinator/analysis/explain/wait_rows.h"
#include "coordinator/analysis/status/confidence.h"

struct finding_writer {
	const struct wait_graph *waits;
	const struct suspect *suspects;
	struct arena *arena; /* the verdict's */
	const struct job_status *status;
	struct host_faults faults;
};

/* The fault of the GPU that has ended @rank, if it is a suspect only because it is missed. */
static const struct host_fault *find_host_fault(const struct finding_writer *writer, uint32_t rank)
{
	enum blame_rule rule = writer->suspects[rank].rule;

	return blame_rule_is_root(rule) || rule == RULE_UNSEEN
		       ? host_faults_of(&writer->faults, rank)
		       : NULL;
}

/* The operations of the cycle side by side and, if no wait in it is a guess, its order. */
static void add_cycle(const struct finding_writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t component = waits->components.of_node[finding_first_rank(finding)];
	uint32_t *nodes = NULL, *members = NULL, member_count = 0;
	bool is_known = true;

	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (waits->components.of_node[rank] == component)
			arena_push(waits->table->arena, members, member_count, rank);
	finding->side_count =
		wait_rows_make(waits, members, member_count, writer->arena, &finding->sides);

	uint32_t count = digraph_find_cycle(&waits->graph, &waits->components,
					    finding_first_rank(finding), &nodes);

	/* Ranks and wait nodes alternate. */
	for (uint32_t i = 1; i < count; i += 2)
		is_known &= !wait_graph_node(waits, nodes[i])->is_guess;
	finding->cycle = arena_new(writer->arena, uint32_t, FINDING_CYCLE_MAX);
	if (!is_known || !finding->cycle)
		return;
	finding->cycle_length = count / 2;
	finding->cycle_count = MIN(count / 2, FINDING_CYCLE_MAX);
	for (size_t i = 0; i < finding->cycle_count; i++)
		finding->cycle[i] = nodes[2 * i];
}

/* Compare the culprit with the first and the last of the ranks that wait for it. */
static void add_differences(const struct finding_writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t rank = finding_first_rank(finding), node = waits->awaited_in[rank];

	if (!node || node == wait_graph_node_of(waits, rank))
		return;

	uint32_t first = wait_graph_node(waits, node)->rank, peers[2] = { first, first };

	for (uint32_t other = peers[0]; other < waits->table->rank_count; other++)
		if (wait_graph_node_of(waits, other) == node)
			peers[1] = other;
	thread_evidence_explain_differences(waits->states, rank, peers, writer->arena, finding);
}

static void add_whereabouts(const struct finding_writer *writer, struct finding *finding)
{
	const struct rank_table *table = writer->waits->table;
	uint32_t rank = finding_first_rank(finding);
	const struct rank_state *state = &writer->waits->states[rank];
	const struct process *orphan = rank_table_next_child(table, rank, NULL);
	struct arena *arena = writer->arena;

	if (writer->suspects[rank].rule <= RULE_REPORTED &&
	    (state->activity == ACTIVITY_EXITED || state->activity == ACTIVITY_UNSEEN)) {
		exception_evidence_explain_raised(table, rank, state, arena, finding);
		return;
	}
	if (state->activity == ACTIVITY_EXITED || state->activity == ACTIVITY_UNSEEN)
		finding_add_evidence(finding, arena,
				     coverage_describe(table, table->ranks[rank].visibility));
	if (state->activity == ACTIVITY_EXITED && orphan)
		finding_add_evidence(finding, arena,
				     arena_printf(arena,
						  "it left pid %u (%s) behind, which may keep its "
						  "connections open",
						  orphan->pid, orphan->name));
	if (state->activity == ACTIVITY_UNSEEN || writer->suspects[rank].rule == RULE_LATE_GPU)
		return;
	if (finding->cause == CAUSE_STRAGGLER) {
		thread_evidence_explain_time_spent(table, rank, arena, finding);
		return;
	}

	const struct wait_node *wait = wait_graph_awaiting(writer->waits, rank);
	const struct thread_chain *other = wait ? writer->waits->states[wait->rank].chain : NULL;

	exception_evidence_explain_raised(table, rank, state, arena, finding);

	const char *next_step = finding->next_step;

	if (!operation_evidence_explain_issuer(writer->waits, arena, finding))
		thread_evidence_explain(table, rank, state,
					other && other->count ? other->links->info : NULL, arena,
					finding);
	if (finding->cause == CAUSE_EXCEPTION)
		finding->next_step = next_step;
	if (finding->cause == CAUSE_GPU_BEHIND || finding->cause == CAUSE_GPU_WAIT)
		operation_evidence_explain_last_finished(writer->waits, arena, finding);
}

/* What came before the waits, and may have led to them. */
static void add_past(const struct finding_writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t rank = finding_first_rank(finding);
	enum blame_rule rule = writer->suspects[rank].rule;

	if (finding->cause != CAUSE_EXCEPTION &&
	    (blame_rule_is_cycle(rule) || rule == RULE_LONE_WAITER ||
	     finding->cause == CAUSE_STUCK_AT_EXIT))
		operation_evidence_explain_divergence(waits, writer->arena, finding);
	if (blame_rule_is_cycle(rule) || blame_rule_is_stuck_operation(rule))
		operation_evidence_explain_members(waits, writer->arena, finding);
	if (rule == RULE_NO_COMMANDS)
		exception_evidence_explain_past(waits->table, RANK_NONE, NULL, writer->arena,
						finding);
	else if (finding->cause != CAUSE_STRAGGLER)
		exception_evidence_explain_past(waits->table, rank, &waits->states[rank],
						writer->arena, finding);
}

static void complete(const struct finding_writer *writer, struct finding *finding)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t rank = finding_first_rank(finding);
	enum blame_rule rule = writer->suspects[rank].rule;
	struct arena *arena = writer->arena;

	finding->process = waits->table->ranks[rank].process;
	finding->host = waits->table->ranks[rank].host;
	finding->next_step = finding->cause == CAUSE_OPERATION_STUCK
				     ? operation_evidence_advise_on_stuck(waits, rank)
				     : cause_advice(finding->cause);
	if (rule == RULE_STOPPED_LINK) {
		link_evidence_explain(waits, finding, arena);
		hardware_explain(waits, finding, arena);
		return;
	}
	if (rule == RULE_LATE_GPU)
		finding->next_step = "look for low clocks, heat or another process on its GPU with "
				     "`nvidia-smi -q`; if it is sound, compare the ranks' input";
	if (!finding_add_evidence(finding, arena, reason_describe(waits, rank, rule, arena)))
		return;
	if (find_host_fault(writer, rank))
		finding_add_evidence(finding, arena,
				     host_faults_describe(&writer->faults, rank, arena));
	gpu_evidence_explain(waits, finding, arena);
	finding->evidence->text =
		arena_printf(arena, "%s%s", finding->evidence->text,
			     thread_evidence_describe_step(&waits->states[rank], arena));
	if (rule == RULE_NO_COMMANDS)
		thread_evidence_explain_driver(waits->table, arena, finding);
	else
		add_whereabouts(writer, finding);

	bool works = writer->status->patience.pause_ns && rule != RULE_NO_COMMANDS &&
		     thread_evidence_explain_work(
			     rank_state_find_work(waits->table, rank, &waits->states[rank]), arena,
			     finding);

	if (blame_rule_is_cycle(rule))
		add_cycle(writer, finding);
	if (finding->is_blamed && finding->cause != CAUSE_STRAGGLER)
		add_differences(writer, finding);
	add_past(writer, finding);
	if (works && writer->status->status == VERDICT_STALLED && finding->cause != CAUSE_BUSY)
		finding->next_step = "it is still at work: wait, and look again";
	hardware_explain(waits, finding, arena);
	logged_evidence_advise(waits, finding, arena);
	host_faults_mention(&writer->faults, finding, arena);
	if (find_host_fault(writer, rank))
		finding->next_step = cause_advice(CAUSE_GPU_FAULT);
}

static int compare_findings(const void *a, const void *b)
{
	const struct finding *left = a, *right = b;

	return array_order(right->is_blamed, left->is_blamed)
		       ?: array_order(right->cause == CAUSE_GPU_FAULT, left->cause == CAUSE_GPU_FAULT)
		       ?: array_order(right->confidence, left->confidence)
		       ?: array_order(finding_first_rank(left), finding_first_rank(right));
}

static void gather(const struct finding_writer *writer, struct verdict *verdict)
{
	struct index keys = { 0 };
	const struct rank_table *table = writer->waits->table;

	for (uint32_t rank = 0; rank < table->rank_count; rank++) {
		const struct suspect *suspect = &writer->suspects[rank];

		if (suspect->rule == RULE_NONE)
			continue;

		const struct host_fault *fault = find_host_fault(writer, rank);
		uint32_t doubts =
			suspect->doubts | (fault && fault->is_inferred ? DOUBT_INFERRED : 0);
		uint64_t key = hash_number(fault ? hash_number(CAUSE_GPU_FAULT, rank)
						 : reason_key(writer->waits, rank, suspect->rule),
					   2 * confidence_of(doubts) + suspect->is_blamed);
		uint32_t number = index_add(&keys, table->arena, key);

		if (number == verdict->finding_count &&
		    arena_append(writer->arena, verdict->findings, verdict->finding_count))
			verdict->findings[number] = (struct finding){
				.cause = fault ? CAUSE_GPU_FAULT
					       : reason_cause(writer->waits, rank, suspect->rule),
				.confidence = confidence_of(doubts),
				.rule = blame_rule_name(suspect->rule),
				.is_blamed = suspect->is_blamed,
			};
		if (number >= verdict->finding_count)
			return;
		verdict->findings[number].doubts |= doubts;
		rankset_append(&verdict->findings[number].ranks, writer->arena, rank);
		if (suspect->is_blamed)
			rankset_append(&verdict->culprits, writer->arena, rank);
	}
}

/* Ranks that are only inside an operation say more in a row, beside the others, than alone. */
static void write_rows(const struct finding_writer *writer, struct verdict *verdict)
{
	const struct wait_graph *waits = writer->waits;
	uint32_t *ranks = arena_new(waits->table->arena, uint32_t, waits->table->rank_count + 1);
	uint32_t count = 0;

	for (uint32_t rank = 0; ranks && rank < waits->table->rank_count; rank++) {
		enum blame_rule rule = writer->suspects[rank].rule;
		enum rank_activity activity = waits->states[rank].activity;

		if (activity != ACTIVITY_UNSEEN && activity != ACTIVITY_EXITED &&
		    (rule == RULE_NONE || blame_rule_is_stuck_operation(rule)))
			ranks[count++] = rank;
	}
	verdict->row_count = wait_rows_make(waits, ranks, count, writer->arena, &verdict->rows);
}

void findings_explain(const struct job_status *status, struct verdict *verdict)
{
	const struct wait_graph *waits = status->waits;
	struct finding_writer writer = { waits, status->suspects, &verdict->arena, status,
					 host_faults_find(waits) };

	gather(&writer, verdict);
	if (verdict->arena.failed || waits->table->arena->failed) {
		verdict->finding_count = 0;
		return;
	}
	array_sort(verdict->findings, verdict->finding_count, compare_findings);
	verdict->finding_count = MIN(verdict->finding_count, VERDICT_FINDINGS_MAX);
	for_each_item(finding, verdict->findings, verdict->finding_count)
		complete(&writer, finding);
	write_rows(&writer, verdict);
	if (verdict->finding_count)
		verdict->site = waits->states[finding_first_rank(verdict->findings)].info->site;
}
