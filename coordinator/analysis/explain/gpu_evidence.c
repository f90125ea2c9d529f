// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/gpu_evidence.h"

#include <sys/param.h>

#include "base/clock.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/stacks/kernel_name.h"

#define KERNEL_NAME_WIDTH 160
#define LAUNCH_FRAMES 3

/* The user's own frames; or if there is none, the library's. */
static void add_launch_frames(struct evidence_line *line, const struct stack *stack)
{
	for (int pass = 0; pass < 2 && !line->frame_count; pass++)
		for_each_item(frame, stack->frames, stack->frame_count)
			if (line->frame_count < LAUNCH_FRAMES &&
			    (pass || !frame_file_is_library(frame->file)))
				line->frames[line->frame_count++] = frame;
}

static const char *wording_fine_duration(struct arena *arena, uint64_t duration_ns)
{
	if (duration_ns < NS_PER_MS)
		return arena_printf(arena, "%.0f us", (double)duration_ns / NS_PER_US);
	return wording_duration(arena, (int64_t)MIN(duration_ns, INT64_MAX));
}

static const char *describe_usual(const struct unfinished_kernel *kernel, struct arena *arena)
{
	if (!kernel->run_count)
		return "none of that name has finished yet";
	return arena_printf(arena, "it usually takes %s (at most %s, in %s)",
			    wording_fine_duration(arena, kernel->usual_ns),
			    wording_fine_duration(arena, kernel->longest_ns),
			    wording_count(arena, kernel->run_count, "run"));
}

/* The names of templates run to thousands of characters. `show --rank` has them whole. */
static const char *shorten(const char *name, struct arena *arena)
{
	if (strlen(name) <= KERNEL_NAME_WIDTH)
		return name;
	return arena_printf(arena, "%s...", arena_text(arena, name, KERNEL_NAME_WIDTH));
}

static void explain_kernel(const struct wait_graph *waits, struct finding *finding,
			   struct arena *arena)
{
	const struct rank_table *table = waits->table;
	uint32_t rank = finding_first_rank(finding);
	const struct unfinished_kernel *kernel = waits->states[rank].operations->kernel;
	const struct stack *stack = dictionary_stack(&table->capture->dictionary, kernel->stack_id);
	const char *name = kernel_name_plain(arena, kernel->name);
	const char *how = kernel->is_in_graph ? "launched as part of a CUDA graph" : "launched";

	finding_add_evidence(
		finding, arena,
		arena_printf(
			arena, "most likely in kernel %s, unfinished for %s; %s",
			shorten(name, arena),
			wording_duration(arena, rank_table_age_ns(table, rank, kernel->since_ns)),
			describe_usual(kernel, arena)));

	struct evidence_line *launch = finding_add_evidence(
		finding, arena,
		arena_printf(arena, "%s on stream %u with %s, %s", how, kernel->stream,
			     kernel->details,
			     stack && stack->frame_count
				     ? "from"
				     : "with no Python line on record, as in a backward pass"));

	if (launch && stack)
		add_launch_frames(launch, stack);
}

static bool do_all_run(const struct rank_table *table, const struct finding *finding)
{
	for_each_item(range, finding->ranks.ranges, finding->ranks.range_count)
		for (uint32_t rank = range->first; rank <= range->last; rank++)
			if (!progress_is_running(nccl_members_latest(table, rank)))
				return false;
	return true;
}

static void explain_not_begun(const struct rank_state *state, struct finding *finding,
			      struct arena *arena)
{
	bool is_known = state->gpu_start == GPU_HAS_NOT_BEGUN;

	finding->evidence->text = arena_printf(
		arena, "%s; %s", finding->evidence->text,
		is_known ? "no GPU has begun it: each is in an earlier kernel or CUDA graph"
			 : "what their GPUs have begun is not known, so one may be stuck in "
			   "an earlier kernel, or the network may have stopped");
}

void gpu_evidence_explain(const struct wait_graph *waits, struct finding *finding,
			  struct arena *arena)
{
	const struct nccl_members *members = &waits->operations->members;
	uint32_t rank = finding_first_rank(finding);
	bool is_stuck = finding->cause == CAUSE_OPERATION_STUCK;

	if (is_stuck && finding->evidence_count && waits->states[rank].is_on_gpu &&
	    !wait_graph_has_begun(waits, rank))
		explain_not_begun(&waits->states[rank], finding, arena);
	if (finding->cause == CAUSE_KERNEL_STUCK)
		explain_kernel(waits, finding, arena);
	else if (is_stuck && members->is_sound && do_all_run(waits->table, finding))
		finding_add_evidence(
			finding, arena,
			"the GPU of each has begun it; no transfer through the network "
			"is seen to have stopped");
}
