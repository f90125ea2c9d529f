// SPDX-License-Identifier: MIT
#include "coordinator/analysis/state/states.h"

#include "base/text.h"
#include "coordinator/analysis/ranks/driver.h"
#include "coordinator/analysis/ranks/lead_thread.h"
#include "coordinator/analysis/state/gpu_wait.h"
#include "coordinator/analysis/state/progress.h"
#include "coordinator/analysis/thresholds.h"

/* Return: how many observations of @rank there are in @series, which is at least one. */
static uint32_t observe(const struct rank_table *table, uint32_t rank,
			const struct thread_chain *last, struct observation *series,
			const struct stack_info **ret_polling)
{
	const struct rank_entry *entry = &table->ranks[rank];
	bool has_only_unusable = last->count && stack_is_unusable(table, rank, last->links->sample);
	struct chain_link room[CHAIN_LINKS_MAX];
	uint32_t count = 0;

	for (const struct sample *sample = entry->first; sample;
	     sample = rank_entry_next_sample(entry, sample)) {
		struct thread_chain chain = { 0 };

		if (last->count && sample == last->links->sample)
			chain = *last;
		else if (sample->thread_count &&
			 (has_only_unusable || !stack_is_unusable(table, rank, sample)))
			chain = chain_follow(table, rank, sample, room);
		series[count++] = observation_make(sample, &chain, table->rank_count);
		if (chain_info(&chain)->call.kind == CALL_POLL)
			*ret_polling = chain_info(&chain);
	}
	return count;
}

static const struct variable *find_tag_or_root(const struct rank_state *state)
{
	if (state->activity != ACTIVITY_WAITING || state->wait_is_uncertain)
		return NULL;
	return chain_find_argument(state->chain, call_is_transfer(state->info->call.kind)
							 ? NAME_TAG_ARGUMENT
							 : NAME_ROOT_ARGUMENT);
}

/* Say where the threads are. A rank that keeps asking whether an operation has ended waits for it.
 */
static void read_threads(struct rank_state *state, const struct observation *last,
			 const struct stack_info *polling)
{
	bool is_between_polls = polling && last->activity == ACTIVITY_NOT_WAITING;

	if (last->activity == ACTIVITY_UNSEEN)
		return;
	state->info = is_between_polls ? polling : chain_info(state->chain);
	state->activity = is_between_polls ? ACTIVITY_WAITING : last->activity;
	state->wait_is_uncertain = is_between_polls || last->wait_is_uncertain;
	state->peer = last->peer;
	state->place = chain_info(state->chain)->user[0] ?: state->chain->links->info->place;
	state->tag_or_root = find_tag_or_root(state);
	state->is_on_gpu = state->info->call.kind == CALL_GPU && !rank_state_is_final(state);
}

static void read_operation(const struct rank_table *table, uint32_t rank, struct rank_state *state)
{
	const struct awaited_operation *awaited = &state->operations->awaited;
	const struct operation *operation = awaited->operation;
	const struct sample *last = table->ranks[rank].last;
	bool is_elsewhere = state->observation_count && !rank_state_waits(state);
	const struct thread *caller =
		operation && is_elsewhere
			? chain_find_caller(table, last, rank_entry_lead(&table->ranks[rank], last))
			: NULL;

	/* A main thread that has not run, or is not the one in the call, does not wait for it. */
	if (!operation || rank_state_is_final(state) ||
	    state->activity == ACTIVITY_WAITING_FOR_LOCK ||
	    (is_elsewhere && awaited->is_new && (caller || !state->has_run)))
		return;
	if (operation->kind == OPERATION_COLLECTIVE &&
	    !text_equal(operation->name, state->info->call.name))
		state->tag_or_root = NULL;
	state->activity = ACTIVITY_WAITING;
	state->group = awaited->group;
	state->operation = operation;
	state->batch_size = awaited->batch_size;
	state->gpu_start = awaited->gpu_start;
	state->peer = (uint32_t)operation->peer < table->rank_count ? operation->peer : -1;
	state->is_on_gpu = awaited_is_on_gpu(awaited);
	/* Without BPF, a thread that spins in the driver may show nothing but its Python frames. */
	state->wait_is_uncertain = (state->wait_is_uncertain || is_elsewhere) &&
				   !(state->is_on_gpu && state->same_line_throughout &&
				     chain_last(state->chain)->thread->state == THREAD_RUNNING);
	if (caller)
		state->place = rank_table_stack_info(table, caller)->user[0] ?: state->place;

	/* A rank may wait at some later line, or on another thread, so the one that issued it says
	 * more. */
	const struct stack_info *issuer = stack_infos_get(table->infos, operation->stack_id);

	if (!state->place || issuer->user_count)
		state->place = issuer->place;
}

/* For a rank that waits for its GPU with no operation on record: is that in no exchange? */
static bool is_in_other_work(const struct rank_operations *operations)
{
	if (operations->is_at_stopped_link || operations->unlisted)
		return !operations->is_at_stopped_link &&
		       operations->unlisted == UNLISTED_NOT_BEGUN;
	return operations->knows & KNOWS_COMPLETIONS || operations->is_behind;
}

/* Fill in what the rank's own samples say, and return the progress that they show. */
static struct rank_progress read_rank(const struct rank_table *table, uint32_t rank,
				      struct observation *series, struct rank_state *state)
{
	const struct rank_entry *entry = &table->ranks[rank];
	const struct stack_info *polling = NULL;
	uint32_t count = observe(table, rank, state->chain, series, &polling);
	struct progress_signs signs = progress_find_signs(series, count);

	state->observed_ns = entry->last->time_ns - entry->first->time_ns;
	state->observation_count = signs.seen_count;
	state->busy_count = signs.busy_count;
	state->same_line_throughout = signs.same_line;
	state->has_run = signs.has_run;
	state->takes_commands = entry->last->commands || chain_awaits_command(table, state->chain);
	if (table->capture->info.source != CAPTURE_LIVE && state->operations->knows & KNOWS_GROUPS)
		state->activity = ACTIVITY_NOT_WAITING;
	while (count > 1 && series[count - 1].activity == ACTIVITY_UNSEEN)
		count--;
	read_threads(state, &series[count - 1], polling);
	if (rank_table_logged(table, rank)->has_failed_first)
		state->activity = ACTIVITY_EXITED;
	read_operation(table, rank, state);
	if (state->is_on_gpu && !state->operation && state->activity == ACTIVITY_WAITING &&
	    is_in_other_work(state->operations))
		state->activity = ACTIVITY_NOT_WAITING;

	state->awaits_command = state->activity == ACTIVITY_NOT_WAITING &&
				chain_awaits_command(table, state->chain);

	struct observation last = rank_state_complete(state, series[count - 1]);

	return progress_decide(&signs, &state->operations->first, &last);
}

static void take_progress(const struct rank_table *table, uint32_t rank,
			  const struct rank_progress *progress, struct rank_state *state)
{
	const struct unfinished_kernel *kernel = state->operations->kernel;
	uint64_t kernel_age_ns = kernel ? rank_table_age_ns(table, rank, kernel->since_ns) : 0;
	bool stays_on_gpu = state->is_on_gpu && progress->same_wait;

	state->has_moved = progress->kind == PROGRESS_MOVED;
	state->has_background_progress = progress->kind == PROGRESS_BACKGROUND;
	state->same_wait_throughout = progress->same_wait;
	state->kernel_is_overdue = stays_on_gpu && state->gpu_start != GPU_HAS_BEGUN && kernel &&
				   kernel_age_ns > PAUSE_MIN_NS &&
				   kernel_age_ns / PAUSE_GAP_FACTOR > kernel->longest_ns;
	state->wait_never_returned =
		progress->never_returned || state->kernel_is_overdue ||
		(stays_on_gpu &&
		 (state->operations->knows & KNOWS_EVERY_STEP || state->operations->unlisted));
	state->may_be_waiting = state->operations->is_left_waiting;
}

static void take_gpu_wait(enum gpu_wait wait, struct rank_state *state)
{
	if (wait == GPU_WAITS_FOR_OTHERS)
		state->activity = ACTIVITY_WAITING;
	if (wait != GPU_IN_OWN_WORK && wait != GPU_IN_UNLISTED_WORK)
		return;
	state->activity = ACTIVITY_NOT_WAITING;
	state->queued = take_ptr(state->operation);
	state->peer = RANK_NONE;
	state->wait_is_uncertain = false;
	state->may_be_waiting |= wait == GPU_IN_UNLISTED_WORK;
}

static struct rank_state *read_states(const struct operations *operations)
{
	const struct rank_table *table = operations->table;
	uint32_t count = table->rank_count;
	struct rank_state *states = arena_new(table->arena, struct rank_state, count + 1);
	struct rank_progress *progress = arena_new(table->arena, struct rank_progress, count + 1);
	_cleanup_(freep) struct observation *series = malloc(PROCESS_SAMPLES_MAX * sizeof(*series));

	if (!states || !progress || !series)
		return NULL;
	for (uint32_t rank = 0; rank < count; rank++) {
		bool has_exited = table->ranks[rank].visibility == VISIBILITY_EXITED;

		rank_table_prefetch(table, rank);
		states[rank] = (struct rank_state){
			.chain = &operations->chains[rank],
			.operations = &operations->ranks[rank],
			.info = &stack_info_none,
			.peer = RANK_NONE,
			.activity = has_exited ? ACTIVITY_EXITED : ACTIVITY_UNSEEN,
		};
		progress[rank] = table->ranks[rank].last
					 ? read_rank(table, rank, series, &states[rank])
					 : (struct rank_progress){ .same_wait = true };
	}
	progress_compare_ranks(progress, count);
	for (uint32_t rank = 0; rank < count; rank++)
		take_progress(table, rank, &progress[rank], &states[rank]);

	struct gpu_waits gpus = gpu_waits_count(table, states);

	for_each_item(state, states, count)
		take_gpu_wait(gpu_wait_of(&gpus, state), state);
	return states;
}

int job_states_init(struct job_states *states, const struct capture *capture, struct arena *scratch,
		    struct arena *lasting)
{
	*states = (struct job_states){ 0 };

	if (rank_table_init(&states->table, capture, scratch))
		return -ENOMEM;
	lead_threads_find(&states->table);
	driver_find(&states->table);

	const struct thread_chain *chains = chains_follow(&states->table);

	if (chains && !operations_init(&states->operations, &states->table, chains, lasting))
		states->ranks = read_states(&states->operations);
	return states->ranks && !scratch->failed ? 0 : -ENOMEM;
}
