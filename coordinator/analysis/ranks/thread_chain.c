// SPDX-License-Identifier: MIT
#include "coordinator/analysis/ranks/thread_chain.h"

#include "base/text.h"

bool thread_is_stopped(const struct thread *thread)
{
	return thread->state == THREAD_STOPPED || thread->state == THREAD_TRACED ||
	       thread->state == THREAD_FROZEN;
}

bool thread_is_blocked(const struct thread *thread)
{
	enum wait_kind kind = thread->activity->wait.kind;

	return thread_is_stopped(thread) || thread->state == THREAD_BLOCKED || kind == WAIT_FILE ||
	       kind == WAIT_MUTEX;
}

bool thread_is_idle(const struct thread *thread)
{
	enum wait_kind kind = thread->activity->wait.kind;

	return thread->state == THREAD_SLEEPING &&
	       (kind == WAIT_SLEEP || kind == WAIT_FUTEX || kind == WAIT_POLL);
}

static bool link_to_thread(const struct rank_table *table, const struct chain_link *from,
			   const struct thread *thread, struct chain_link *ret)
{
	if (thread)
		*ret = (struct chain_link){ from->process, from->sample, thread,
					    rank_table_stack_info(table, thread), REASON_NONE };
	return thread;
}

static bool link_to_process(const struct rank_table *table, const struct chain_link *from,
			    const struct process *process, struct chain_link *ret)
{
	const struct sample *sample =
		process ? process_sample_at(process, from->sample->round) : NULL;

	if (sample)
		*ret = (struct chain_link){ process, sample, sample->threads,
					    rank_table_stack_info(table, sample->threads),
					    REASON_NONE };
	return sample;
}

/* How likely @child is to be what its parent waits for. An idle worker runs none of its task. */
static int rate_child(const struct chain_link *child)
{
	if (thread_is_stopped(child->thread) || child->thread->state == THREAD_BLOCKED)
		return 3;
	if (child->info->marks & MARK_LOADER_WORK)
		return 2;
	return child->info->user_count || !child->info->has_python ||
	       child->thread->state == THREAD_RUNNING;
}

bool thread_has_slept_longer(const struct thread *thread, const struct thread *other)
{
	return thread->state != THREAD_RUNNING && thread->last_run_ns &&
	       (other->state == THREAD_RUNNING || thread->last_run_ns < other->last_run_ns);
}

/* Of the workers of a pool, the one that has been still for longest is the one that is stuck. */
static bool is_likelier(const struct chain_link *child, const struct chain_link *best)
{
	if (rate_child(child) != rate_child(best))
		return rate_child(child) > rate_child(best);
	return child->info->has_python && text_equal(child->process->name, best->process->name) &&
	       thread_has_slept_longer(child->thread, best->thread);
}

static bool find_busy_child(const struct rank_table *table, uint32_t rank,
			    const struct chain_link *from, struct chain_link *ret)
{
	bool is_found = false;

	for (const struct process *child = rank_table_next_child(table, rank, NULL); child;
	     child = rank_table_next_child(table, rank, child)) {
		struct chain_link link;

		if (child->parent_pid == from->process->parent_pid || child == from->process ||
		    child->pid == from->process->parent_pid ||
		    !link_to_process(table, from, child, &link) || !rate_child(&link) ||
		    (is_found && !is_likelier(&link, ret)))
			continue;
		is_found = true;
		*ret = link;
	}
	return is_found;
}

const struct thread *sample_only_user_thread(const struct rank_table *table,
					     const struct sample *sample,
					     const struct thread *except)
{
	const struct thread *found = NULL;

	for_each_item(thread, sample->threads, sample->thread_count) {
		if (thread == except || !rank_table_stack_info(table, thread)->user_count)
			continue;
		if (found)
			return NULL;
		found = thread;
	}
	return found;
}

static bool is_backward_thread(const struct thread *thread)
{
	return library_name_is(NAME_BACKWARD_THREAD, thread->activity->name);
}

/*
 * Libraries have threads of their own that sit in CUDA calls, so Python threads count, and those of
 * a runtime that @except has handed its work to.
 */
const struct thread *chain_find_caller(const struct rank_table *table, const struct sample *sample,
				       const struct thread *except)
{
	unsigned int dispatch = rank_table_stack_info(table, except)->marks & MARK_DISPATCH;

	for_each_item(thread, sample->threads, sample->thread_count) {
		const struct stack_info *info = rank_table_stack_info(table, thread);

		if (thread != except && info->call.kind != CALL_NONE &&
		    (info->has_python || info->marks & dispatch || is_backward_thread(thread)))
			return thread;
	}
	return NULL;
}

bool chain_has_thread(const struct thread_chain *chain, uint32_t tid)
{
	const struct thread *thread =
		chain->count ? sample_thread(chain->links->sample, tid) : NULL;

	for_each_item(link, chain->links, chain->count)
		if (link->thread == thread)
			return true;
	return thread && is_backward_thread(thread);
}

/* Autograd has a thread for each GPU, which sleeps on a condition while it has nothing to run. */
static const struct thread *find_backward_thread(const struct rank_table *table,
						 const struct chain_link *from)
{
	for_each_item(thread, from->sample->threads, from->sample->thread_count) {
		if (thread == from->thread || !is_backward_thread(thread))
			continue;

		const struct stack_info *info = rank_table_stack_info(table, thread);

		if (thread->state != THREAD_SLEEPING || thread->activity->wait.kind != WAIT_FUTEX ||
		    info->has_python || info->marks & MARK_BACKWARD_WORK ||
		    info->call.kind != CALL_NONE)
			return thread;
	}
	return chain_find_caller(table, from->sample, from->thread);
}

static enum wait_reason follow_owner(const struct rank_table *table, const struct chain_link *from,
				     struct chain_link *ret)
{
	const struct thread_wait *wait = &from->thread->activity->wait;
	bool has_owner =
		wait->kind == WAIT_GIL || wait->kind == WAIT_MUTEX || wait->kind == WAIT_THREAD;

	/* Teardown joins Gloo's threads, which wait for the other ranks. */
	if (!has_owner || from->info->call.kind == CALL_TEARDOWN)
		return REASON_NONE;
	return link_to_thread(table, from, sample_thread(from->sample, wait->holder_tid), ret)
		       ? REASON_OWNER
		       : REASON_NONE;
}

static enum wait_reason follow_frames(const struct rank_table *table, uint32_t rank,
				      const struct chain_link *from, struct chain_link *ret)
{
	enum wait_kind kind = from->thread->activity->wait.kind;
	unsigned int marks = from->info->marks;

	if (from->thread->state != THREAD_SLEEPING)
		return REASON_NONE;
	/* A framework may keep the main thread for itself, and run the user's code on another. */
	if (from->thread == from->sample->threads && from->process->role == PROCESS_RANK &&
	    !from->info->user_count && thread_is_idle(from->thread) &&
	    !(marks & (MARK_MESSAGE_WAIT | MARK_REQUEST_WAIT | MARK_DISPATCH)))
		marks |= MARK_JOIN;
	if (marks & MARK_BACKWARD &&
	    link_to_thread(table, from, find_backward_thread(table, from), ret))
		return REASON_BACKWARD;
	if (marks & MARK_JOIN &&
	    link_to_thread(table, from, sample_only_user_thread(table, from->sample, from->thread),
			   ret))
		return REASON_GUESS;
	if ((marks & MARK_CHILD_WAIT || kind == WAIT_CHILD) &&
	    find_busy_child(table, rank, from, ret))
		return REASON_GUESS;
	if ((kind == WAIT_FUTEX || marks & MARK_JOIN) && !(marks & MARK_TASK_WAIT) &&
	    link_to_thread(table, from, chain_find_caller(table, from->sample, from->thread), ret))
		return REASON_GUESS;
	return REASON_NONE;
}

const struct process *chain_link_holder(const struct rank_table *table,
					const struct chain_link *link)
{
	uint32_t pid = link->thread->activity->wait.holder_pid;

	return pid ? rank_table_find_process(table, link->process, pid) : NULL;
}

/* Find the next link, or say in @chain how it ends. */
static enum wait_reason follow(const struct rank_table *table, uint32_t rank,
			       struct thread_chain *chain, struct chain_link *ret)
{
	const struct chain_link *from = chain_last(chain);
	const struct thread_wait *wait = &from->thread->activity->wait;

	if (thread_is_stopped(from->thread))
		return REASON_NONE;
	if (follow_owner(table, from, ret))
		return REASON_OWNER;
	if (from->info->call.kind != CALL_NONE && from->process->role == PROCESS_RANK) {
		chain->end = CHAIN_ENDS_IN_CALL;
		return REASON_NONE;
	}
	if (from->info->marks & MARK_LOADER_WAIT)
		return find_busy_child(table, rank, from, ret) ? REASON_LOADER : REASON_NONE;

	const struct process *holder = chain_link_holder(table, from);

	if (holder && holder != from->process && holder != table->driver &&
	    holder->role == PROCESS_HELPER)
		return link_to_process(table, from, holder, ret) ? REASON_PEER : REASON_NONE;
	if (!holder || holder == from->process || !process_has_rank(holder))
		return follow_frames(table, rank, from, ret);
	if (holder->rank == rank)
		return link_to_process(table, from, holder, ret) ? REASON_PEER : REASON_NONE;
	if (wait->kind == WAIT_FILE_LOCK && holder->rank < table->rank_count) {
		chain->end = CHAIN_ENDS_AT_LOCK;
		chain->lock_holder = holder->rank;
	}
	return REASON_NONE;
}

/* Return: false if @chain has ended. */
static bool extend(const struct rank_table *table, uint32_t rank, struct thread_chain *chain)
{
	struct chain_link next;
	enum wait_reason reason = follow(table, rank, chain, &next);
	uint32_t index = 0;

	if (reason == REASON_NONE)
		return false;
	while (index < chain->count && chain->links[index].thread != next.thread)
		index++;
	if (index < chain->count && reason == REASON_GUESS)
		return false;
	chain->links[chain->count - 1].reason = reason;
	if (index < chain->count) {
		chain->end = CHAIN_ENDS_IN_LOOP;
		chain->loop_start = index;
		return false;
	}
	chain->links[chain->count++] = next;
	return chain->count < CHAIN_LINKS_MAX;
}

struct thread_chain chain_follow(const struct rank_table *table, uint32_t rank,
				 const struct sample *sample,
				 struct chain_link room[CHAIN_LINKS_MAX])
{
	struct thread_chain chain = { .links = room, .count = 1, .end = CHAIN_ENDS_HERE };
	const struct thread *lead = rank_entry_lead(&table->ranks[rank], sample);

	room[0] = (struct chain_link){ table->ranks[rank].process, sample, lead,
				       rank_table_stack_info(table, lead), REASON_NONE };
	while (extend(table, rank, &chain))
		;
	return chain;
}

bool chain_link_is_in_bare_lock(const struct chain_link *link)
{
	const struct frame *callee = link->info->library;

	return link->thread->activity->wait.kind == WAIT_FUTEX && link->info->has_python &&
	       link->info->user_count && (!callee || callee->kind != FRAME_PYTHON);
}

bool chain_link_has_listener(const struct rank_table *table, const struct chain_link *link,
			     bool is_any_input)
{
	for_each_item(thread, link->sample->threads, link->sample->thread_count) {
		const struct thread_wait *wait = &thread->activity->wait;
		bool is_input = wait->kind == WAIT_SOCKET || wait->kind == WAIT_POLL;

		if (!(is_any_input ? is_input : wait->awaits_requests))
			continue;

		const struct stack_info *info = rank_table_stack_info(table, thread);

		if (thread == link->thread ||
		    (info->has_python && !(info->marks & MARK_INNER_SERVER)))
			return true;
	}
	return false;
}

bool chain_link_awaits_input(const struct rank_table *table, const struct chain_link *link,
			     bool is_any_input)
{
	const struct thread_wait *wait = &link->thread->activity->wait;
	const struct process *other_end = chain_link_holder(table, link);

	if (link->info->marks & MARK_REQUEST_WAIT && !thread_is_stopped(link->thread))
		return true;
	/* Of the job's own processes, only its driver passes requests on. */
	if (link->info->marks & (MARK_LOADER_WAIT | MARK_MESSAGE_WAIT) ||
	    (other_end && other_end != table->driver && !wait->awaits_requests))
		return false;
	if (link->info->marks & MARK_QUEUE && chain_link_has_listener(table, link, is_any_input))
		return true;
	return is_any_input ? wait->kind == WAIT_SOCKET || wait->kind == WAIT_POLL
			    : wait->awaits_requests;
}

bool stack_is_unusable(const struct rank_table *table, uint32_t rank, const struct sample *sample)
{
	const struct thread *lead = rank_entry_lead(&table->ranks[rank], sample);
	const struct stack_info *info = rank_table_stack_info(table, lead);

	return !thread_is_stopped(lead) &&
	       (!info->stack || (*info->stack->incomplete && !info->user_count));
}

static struct thread_chain follow_latest(const struct rank_table *table, uint32_t rank,
					 bool even_unusable,
					 struct chain_link room[CHAIN_LINKS_MAX])
{
	const struct rank_entry *entry = &table->ranks[rank];
	struct thread_chain chain = { 0 };

	for (ptrdiff_t i = entry->last - entry->first; i >= 0 && !chain_shows_place(&chain); i--) {
		const struct sample *sample = &entry->first[i];

		if (sample->thread_count &&
		    (sample->status == SAMPLE_READ) == (entry->last->status == SAMPLE_READ) &&
		    (even_unusable || !stack_is_unusable(table, rank, sample)))
			chain = chain_follow(table, rank, sample, room);
	}
	return chain;
}

const struct thread_chain *chains_follow(const struct rank_table *table)
{
	struct thread_chain *chains =
		arena_new(table->arena, struct thread_chain, table->rank_count + 1);

	for (uint32_t rank = 0; chains && rank < table->rank_count; rank++) {
		struct chain_link room[CHAIN_LINKS_MAX];
		struct thread_chain *chain = &chains[rank];

		rank_table_prefetch(table, rank);
		for (int pass = 0; pass < 2 && table->ranks[rank].last && !chain->count; pass++)
			*chain = follow_latest(table, rank, pass, room);
		if (!chain->count)
			continue;
		chain->links = arena_new(table->arena, struct chain_link, chain->count);
		if (!chain->links)
			return NULL;
		memcpy(chain->links, room, chain->count * sizeof(*room));
	}
	return chains;
}

bool chain_shows_place(const struct thread_chain *chain)
{
	return chain->count &&
	       (chain->end == CHAIN_ENDS_IN_CALL || chain->end == CHAIN_ENDS_AT_LOCK ||
		chain->links->info->place || chain->links->thread->state == THREAD_BLOCKED ||
		chain_is_stuck(chain));
}

bool chain_is_uncertain(const struct thread_chain *chain)
{
	bool is_uncertain = chain_info(chain)->call.kind == CALL_POLL;

	for_each_item(link, chain->links, chain->count)
		is_uncertain |= link->reason == REASON_GUESS;
	return is_uncertain && chain->end == CHAIN_ENDS_IN_CALL;
}

const struct variable *chain_find_argument(const struct thread_chain *chain, enum name_role role)
{
	const struct chain_link *caller = chain_caller(chain);
	const struct activity *activity = caller->thread->activity;

	for_each_item(variable, activity->variables, activity->variable_count)
		if (variable->frame == caller->info->call_frame && !variable->is_real &&
		    !variable->is_global && library_name_is(role, variable->name))
			return variable;
	return NULL;
}

uint32_t chain_peer(const struct thread_chain *chain, uint32_t rank_count)
{
	enum call_kind kind = chain_info(chain)->call.kind;

	if (chain->end != CHAIN_ENDS_IN_CALL || (kind != CALL_SEND && kind != CALL_RECV))
		return chain->end == CHAIN_ENDS_AT_LOCK ? chain->lock_holder : RANK_NONE;

	/* The `dst` of a send and the `src` of a receive are global ranks. */
	const struct variable *peer = chain_find_argument(
		chain, kind == CALL_SEND ? NAME_DESTINATION_ARGUMENT : NAME_SOURCE_ARGUMENT);

	return peer && peer->integer >= 0 && peer->integer < rank_count ? peer->integer : RANK_NONE;
}

bool chain_is_deadlock(const struct thread_chain *chain)
{
	if (chain->end != CHAIN_ENDS_IN_LOOP)
		return false;
	for (uint32_t i = chain->loop_start; i < chain->count; i++) {
		const struct thread_wait *wait = &chain->links[i].thread->activity->wait;

		/* The wait for the GIL times out every few milliseconds, and starts again. */
		if (chain->links[i].reason != REASON_OWNER ||
		    (wait->timed && wait->kind != WAIT_GIL))
			return false;
	}
	return true;
}
