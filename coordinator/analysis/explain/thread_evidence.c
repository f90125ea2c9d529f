// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/thread_evidence.h"

#include <inttypes.h>

#include "base/text.h"
#include "coordinator/analysis/explain/local_cause.h"
#include "coordinator/analysis/explain/shown_frames.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/ranks/driver.h"

/* The kernel's frame says something only where the kernel is what does not return. */
static void add_thread_line(struct finding *finding, struct arena *arena, const char *text,
			    const struct chain_link *link, const struct stack_info *other)
{
	struct evidence_line *line = finding_add_evidence(finding, arena, text);

	if (line && link->thread->state == THREAD_BLOCKED)
		evidence_add_frame(line, link->info->kernel);
	shown_frames_add(line, link->info, other);
}

static const char *name_thread(struct arena *arena, const struct chain_link *link)
{
	const struct activity *activity = link->thread->activity;
	const char *name = *activity->python_name ? activity->python_name : activity->name;

	if (link->thread->tid != link->process->pid)
		return arena_printf(arena, "thread %u (%s)", link->thread->tid, name);
	if (link->process->role == PROCESS_RANK)
		return "main thread";
	if (link->process->role == PROCESS_DRIVER)
		return arena_printf(arena, "the driver, pid %u,", link->process->pid);
	return arena_printf(arena, "pid %u (%s)", link->process->pid, link->process->name);
}

static const char *describe_alone(struct arena *arena, const struct chain_link *link)
{
	const struct thread_wait *wait = &link->thread->activity->wait;
	const struct stack_info *info = link->info;
	const char *text = wording_activity(arena, link->thread);

	if (thread_is_stopped(link->thread) || link->thread->state == THREAD_BLOCKED)
		return text;
	if (info->call.kind == CALL_GPU && !(info->marks & MARK_NCCL))
		return info->marks & MARK_LAUNCH ? "waits for room in its GPU's queue"
						 : "waits for its GPU";
	if (info->call.kind != CALL_NONE)
		return arena_printf(arena, "is in %s", info->call.name);
	if (info->marks & MARK_TASK_WAIT)
		return "waits for the result of a task";
	if (info->marks & MARK_MESSAGE_WAIT)
		return link->process->role == PROCESS_RANK ? "waits for its next command"
							   : "waits for its workers";
	if (wait->awaits_requests || info->marks & MARK_REQUEST_WAIT)
		return "waits for requests";
	if (chain_link_is_at_prompt(link))
		return "waits for someone to type at a prompt";
	if (info->marks & MARK_LOADER_WAIT)
		return "waits for a batch, and no loader worker is making one";
	if (chain_link_is_busy(link))
		return arena_printf(arena, "is %s, using %u%% of a CPU",
				    info->marks & MARK_COMPILE ? "compiling" : "running",
				    chain_link_cpu_percent(link));
	if (info->loop_stack)
		return arena_printf(arena, "awaits in its event loop, in %s",
				    wording_tasks(arena, link->thread->activity->coroutines));
	if (wait->kind == WAIT_MUTEX && !wait->holder_tid)
		return arena_printf(
			arena, "%s, whose owner is gone: it ended, or the process forked", text);
	if ((wait->kind == WAIT_SOCKET || wait->kind == WAIT_PIPE) && wait->holder_pid)
		return arena_printf(arena, "%s; the other end is pid %u", text, wait->holder_pid);
	if (wait->kind == WAIT_FILE_LOCK && wait->holder_pid)
		return arena_printf(arena, "%s, held by pid %u", text, wait->holder_pid);
	if (wait->kind == WAIT_FUTEX &&
	    (info->marks & (MARK_CHILD_WAIT | MARK_JOIN)) == MARK_CHILD_WAIT)
		return chain_link_find_work(link, false).kind
			       ? "waits for other processes"
			       : "waits for other processes, and no child is at work: one may have "
				 "died";
	if (wait->kind == WAIT_FUTEX && info->marks & (MARK_QUEUE | MARK_JOIN))
		return info->marks & MARK_QUEUE ? "waits on a queue" : "waits for other threads";
	return text;
}

static const char *describe_reason(struct arena *arena, const struct chain_link *link,
				   const struct chain_link *next)
{
	enum wait_kind kind = link->thread->activity->wait.kind;
	const char *text = wording_activity(arena, link->thread), *other = name_thread(arena, next);

	if (link->reason == REASON_LOADER)
		return arena_printf(arena, "waits for its loader worker, pid %u",
				    next->process->pid);
	if (link->reason == REASON_BACKWARD)
		return arena_printf(arena, "waits for its backward pass, on %s", other);
	if (link->reason == REASON_GUESS)
		return arena_printf(arena, "waits, most likely for %s", other);
	if (kind == WAIT_THREAD || kind == WAIT_CHILD)
		return arena_printf(arena, "waits for %s to end", other);
	if (kind == WAIT_GIL || kind == WAIT_MUTEX || kind == WAIT_FILE_LOCK)
		return arena_printf(arena, "%s, held by %s", text, next == link ? "itself" : other);
	return arena_printf(arena, "%s; the other end is %s", text, other);
}

static void explain_link(struct arena *arena, const struct chain_link *link,
			 const struct chain_link *next, const struct stack_info *other,
			 struct finding *finding)
{
	bool holds_gil = link->thread->activity->holds_gil && link->thread->state != THREAD_RUNNING;

	add_thread_line(finding, arena,
			arena_printf(arena, "%s %s%s", name_thread(arena, link),
				     holds_gil ? "holds the GIL and " : "",
				     next ? describe_reason(arena, link, next)
					  : describe_alone(arena, link)),
			link, other);
}

static bool is_in_chain(const struct thread_chain *chain, const struct thread *thread)
{
	for_each_item(link, chain->links, chain->count)
		if (link->thread == thread)
			return true;
	return false;
}

/* The threads beside a chain that run the user's code; those that have been still longest first. */
struct other_threads {
	const struct rank_table *table;
	const struct thread_chain *chain;
	struct chain_link links[OTHER_THREADS_MAX];
	uint32_t count;
};

static void keep_if_still(struct other_threads *others, struct chain_link link)
{
	uint32_t at = others->count;

	for (; at && thread_has_slept_longer(link.thread, others->links[at - 1].thread); at--)
		if (at < OTHER_THREADS_MAX)
			others->links[at] = others->links[at - 1];
	if (at < OTHER_THREADS_MAX)
		others->links[at] = link;
	others->count += others->count < OTHER_THREADS_MAX;
}

static void add_user_threads(struct other_threads *others, const struct process *process)
{
	const struct sample *sample =
		process_sample_at(process, others->chain->links->sample->round);

	for (uint32_t i = 0; sample && i < sample->thread_count; i++) {
		const struct thread *thread = &sample->threads[i];
		struct chain_link link = { process, sample, thread,
					   rank_table_stack_info(others->table, thread),
					   REASON_NONE };

		/* A daemon that rests, as MPI starts one, tells nothing. */
		if (link.info->user_count && !is_in_chain(others->chain, thread) &&
		    (link.info->has_python || process->role == PROCESS_RANK ||
		     thread->activity->wait.kind != WAIT_POLL))
			keep_if_still(others, link);
	}
}

/* What a wait with no known owner depends on is usually one of these. @rank may be RANK_NONE. */
static void explain_other_threads(const struct rank_table *table, uint32_t rank,
				  const struct thread_chain *chain, struct arena *arena,
				  struct finding *finding)
{
	struct other_threads others = { .table = table, .chain = chain };
	const struct process *process = rank == RANK_NONE ? NULL : table->ranks[rank].process;

	for (const struct process *child = NULL; process;
	     process = child = rank_table_next_child(table, rank, child))
		add_user_threads(&others, process);
	if (rank == RANK_NONE || chain_last(chain)->info->marks & MARK_TASK_WAIT)
		for_each_item(helper, table->helpers, table->helper_count)
			add_user_threads(&others, *helper);
	for_each_item(link, &others.links[0], others.count)
		explain_link(arena, link, NULL, NULL, finding);
}

void thread_evidence_explain(const struct rank_table *table, uint32_t rank,
			     const struct rank_state *state, const struct stack_info *other,
			     struct arena *arena, struct finding *finding)
{
	const struct thread_chain *chain = state->chain;

	if (!chain->count)
		return;

	const struct chain_link *end = chain_last(chain);
	const struct chain_link *after_end =
		chain->end == CHAIN_ENDS_IN_LOOP ? &chain->links[chain->loop_start] : NULL;

	for_each_item(link, chain->links, chain->count)
		explain_link(arena, link, link == end ? after_end : link + 1,
			     link == chain->links ? other : NULL, finding);
	if (after_end && after_end->process != end->process &&
	    end->thread->activity->wait.kind == WAIT_PIPE &&
	    after_end->thread->activity->wait.kind == WAIT_CHILD)
		finding->next_step = "they wait for each other through a pipe: use that pipe while "
				     "you wait for the child, as communicate() does";
	if (chain->end != CHAIN_ENDS_HERE)
		return;
	if (finding->cause == CAUSE_LOCK_WAIT)
		finding->next_step = local_cause_advise_on_lock(end);
	if (table->driver &&
	    (state->awaits_command || chain_link_holder(table, end) == table->driver))
		thread_evidence_explain_driver(table, arena, finding);
	else if (!thread_is_stopped(end->thread))
		explain_other_threads(table, rank, chain, arena, finding);
	if (!state->queued)
		finding->next_step = local_cause_next_step(table, end, arena) ?: finding->next_step;
}

void thread_evidence_explain_driver(const struct rank_table *table, struct arena *arena,
				    struct finding *finding)
{
	struct chain_link driver = driver_link(table);

	explain_link(arena, &driver, NULL, NULL, finding);
	if (!thread_is_stopped(driver.thread))
		explain_other_threads(table, RANK_NONE,
				      &(struct thread_chain){ .links = &driver, .count = 1 }, arena,
				      finding);
	if (thread_is_blocked(driver.thread))
		finding->next_step =
			local_cause_next_step(table, &driver, arena) ?: finding->next_step;
	thread_evidence_explain_work(driver_find_work(table), arena, finding);
}

static const char *describe_work(const struct work_sign *sign, struct arena *arena)
{
	static const char *const verbs[] = { [WORK_SENT] = "sent",
					     [WORK_RECEIVED] = "received",
					     [WORK_WRITTEN] = "written",
					     [WORK_READ] = "read" };

	if (sign->kind == WORK_CPU)
		return arena_printf(arena, "has used %" PRIu64 "%% of a CPU", sign->amount);
	if (sign->kind == WORK_WAKINGS)
		return arena_printf(arena, "has been woken by its I/O %" PRIu64 " times",
				    sign->amount);
	if (sign->kind == WORK_CHILDREN)
		return "has run child processes to their end";
	if (sign->kind == WORK_KERNELS)
		return "has finished kernels on its GPU";
	return arena_printf(arena, "has %s %s", verbs[sign->kind],
			    wording_bytes(arena, sign->amount));
}

bool thread_evidence_explain_work(struct work_sign sign, struct arena *arena,
				  struct finding *finding)
{
	if (!sign.kind || !sign.span_ns)
		return false;
	finding_add_evidence(finding, arena,
			     arena_printf(arena, "at work: pid %u %s in %s", sign.process->pid,
					  describe_work(&sign, arena),
					  wording_duration(arena, sign.span_ns)));
	return true;
}

static bool find_own_work(const struct rank_table *table, uint32_t rank,
			  const struct sample *sample, struct chain_link *ret)
{
	if (!sample->thread_count)
		return false;

	struct chain_link room[CHAIN_LINKS_MAX];
	struct thread_chain chain = chain_follow(table, rank, sample, room);

	*ret = *chain_last(&chain);
	return chain.end == CHAIN_ENDS_HERE && ret->info->place;
}

void thread_evidence_explain_time_spent(const struct rank_table *table, uint32_t rank,
					struct arena *arena, struct finding *finding)
{
	struct index sites = { 0 };
	const struct process *process = table->ranks[rank].process;
	uint32_t *counts = arena_new(table->arena, uint32_t, process->sample_count);
	uint32_t best_count = 0;
	struct chain_link best, link;

	for_each_item(sample, process->samples, process->sample_count) {
		if (!counts || !find_own_work(table, rank, sample, &link))
			continue;

		uint32_t number = index_add(&sites, table->arena, link.info->site);

		if (number != INDEX_NONE && ++counts[number] >= best_count) {
			best_count = counts[number];
			best = link;
		}
	}
	if (best_count)
		add_thread_line(finding, arena,
				arena_printf(arena, "in %u of %u samples, %s %s", best_count,
					     process->sample_count, name_thread(arena, &best),
					     describe_alone(arena, &best)),
				&best, NULL);
}

static const struct activity *main_activity(const struct rank_state *state)
{
	return state->chain->count ? state->chain->links->thread->activity : NULL;
}

/* The innermost integer called @name. */
static const struct variable *find_variable(const struct activity *activity, const char *name)
{
	for_each_item(variable, activity->variables, activity->variable_count)
		if (!variable->is_real && text_equal(variable->name, name))
			return variable;
	return NULL;
}

void thread_evidence_explain_differences(const struct rank_state *states, uint32_t rank,
					 const uint32_t peers[2], struct arena *arena,
					 struct finding *finding)
{
	const struct activity *own = main_activity(&states[rank]);
	const struct activity *first = main_activity(&states[peers[0]]);
	const struct activity *second = main_activity(&states[peers[1]]);
	uint32_t told = 0;

	if (!own || !first || !second)
		return;
	for_each_item(variable, own->variables, own->variable_count) {
		const struct variable *one = find_variable(first, variable->name);
		const struct variable *other = find_variable(second, variable->name);

		if (variable != find_variable(own, variable->name) || !one || !other ||
		    one->integer != other->integer || one->integer == variable->integer ||
		    (states[rank].peer != RANK_NONE && variable->integer == states[rank].peer &&
		     one->integer == states[peers[0]].peer) ||
		    (variable->integer == rank && one->integer == peers[0]))
			continue;
		if (told++ == DIFFERENT_VARIABLES_MAX)
			return;
		finding_add_evidence(
			finding, arena,
			arena_printf(arena, "%s is %" PRId64 " here, and %" PRId64 " on rank %u",
				     variable->name, variable->integer, one->integer, peers[0]));
	}
}

static const char *describe_phase(unsigned int marks)
{
	if (marks & MARK_SAVING)
		return "saving a checkpoint";
	if (marks & MARK_LOADING)
		return "loading a checkpoint";
	if (marks & MARK_COMPILE)
		return "compiling";
	return marks & MARK_EVALUATING ? "evaluating" : NULL;
}

const char *thread_evidence_describe_step(const struct rank_state *state, struct arena *arena)
{
	const struct activity *activity = main_activity(state);
	const struct variable *step = activity ? find_variable(activity, STEP_VARIABLE) : NULL;
	const char *phase = activity ? describe_phase(state->chain->links->info->all_marks) : NULL;

	return arena_printf(
		arena, "%s%s%s", phase ? "; it is " : "", phase ?: "",
		step ? arena_printf(arena, "; %s is %" PRId64, step->name, step->integer) : "");
}
