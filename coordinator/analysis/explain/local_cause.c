// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/local_cause.h"

#include "base/text.h"
#include "coordinator/analysis/ranks/resource_use.h"
#include "coordinator/analysis/thresholds.h"

bool chain_link_is_at_prompt(const struct chain_link *link)
{
	const struct thread_wait *wait = &link->thread->activity->wait;

	return link->info->marks & MARK_PROMPT ||
	       (text_equal(wait->verb, "reading") && (text_starts_with(wait->object, "/dev/pts/") ||
						      text_starts_with(wait->object, "/dev/tty")));
}

bool chain_link_is_busy(const struct chain_link *link)
{
	return link->thread->state == THREAD_RUNNING ||
	       chain_link_cpu_percent(link) >= BUSY_CPU_PERCENT;
}

/* A Unix socket has a path, an abstract name or none. */
static bool is_local_socket(const struct thread_wait *wait)
{
	return wait->kind == WAIT_SOCKET && (*wait->object == '/' || *wait->object == '@' ||
					     text_equal(wait->object, LOCAL_SOCKET));
}

static bool awaits_process(const struct chain_link *link)
{
	const struct thread_wait *wait = &link->thread->activity->wait;
	bool is_channel = wait->kind == WAIT_SOCKET || wait->kind == WAIT_PIPE;

	return link->info->marks & (MARK_TASK_WAIT | MARK_MESSAGE_WAIT | MARK_COMMAND_LOOP) ||
	       is_local_socket(wait) || (is_channel && wait->holder_pid) ||
	       (wait->kind == WAIT_POLL && link->info->marks & MARK_CHILD_WAIT);
}

static enum cause cause_of_wait(const struct chain_link *link)
{
	if (chain_link_is_at_prompt(link))
		return CAUSE_AWAITING_INPUT;
	if (link->info->call.kind == CALL_GPU)
		return CAUSE_GPU_WAIT;
	if (awaits_process(link))
		return CAUSE_AWAITING_PROCESS;
	if (chain_link_is_busy(link))
		return CAUSE_BUSY;
	if (link->thread->state == THREAD_BLOCKED)
		return CAUSE_BLOCKED_IO;
	if (link->info->loop_stack ||
	    (link->info->marks & MARK_EVENT_LOOP && link->thread->activity->wait.kind == WAIT_POLL))
		return CAUSE_AWAITING_COROUTINE;

	switch (link->thread->activity->wait.kind) {
	case WAIT_FILE:
	case WAIT_PIPE:
	case WAIT_PAGE_FAULT:
		return CAUSE_BLOCKED_IO;
	case WAIT_SOCKET:
	case WAIT_POLL:
		return CAUSE_BLOCKED_NETWORK;
	case WAIT_SLEEP:
		return CAUSE_SLEEPING;
	case WAIT_CHILD:
		return CAUSE_CHILD_STUCK;
	case WAIT_NONE:
		return CAUSE_NEVER_ENTERED;
	default:
		return CAUSE_LOCK_WAIT;
	}
}

enum cause local_cause(const struct rank_state *state)
{
	const struct thread_chain *chain = state->chain;

	if (state->activity == ACTIVITY_EXITED)
		return CAUSE_RANK_EXITED;
	if (state->activity == ACTIVITY_STOPPED)
		return CAUSE_RANK_STOPPED;
	if (state->is_on_gpu && state->operations->kernel &&
	    (state->queued || state->kernel_is_overdue))
		return CAUSE_KERNEL_STUCK;
	if (state->queued || (state->operation && state->operations->awaited.has_queued_beside &&
			      state->info->call.kind == CALL_GPU))
		return CAUSE_GPU_BEHIND;
	if (!chain->count)
		return CAUSE_NEVER_ENTERED;
	if (chain_is_deadlock(chain)) {
		for (uint32_t i = chain->loop_start; i < chain->count; i++)
			if (chain->links[i].thread->activity->wait.kind == WAIT_GIL)
				return CAUSE_GIL_DEADLOCK;
		return CAUSE_THREAD_DEADLOCK;
	}
	if (chain->links[0].info->marks & MARK_AT_EXIT)
		return CAUSE_STUCK_AT_EXIT;
	for_each_item(link, chain->links, chain->count)
		if (link->info->marks & MARK_LOADER_WAIT)
			return CAUSE_LOADER_STUCK;
	if (chain->count > 1 && chain->links[1].process != chain->links[0].process)
		return chain->links[1].process->role == PROCESS_HELPER ? CAUSE_AWAITING_PROCESS
								       : CAUSE_CHILD_STUCK;
	return cause_of_wait(chain_last(chain));
}

const char *local_cause_next_step(const struct rank_table *table, const struct chain_link *end,
				  struct arena *arena)
{
	const struct thread_wait *wait = &end->thread->activity->wait;
	const char *host = table->capture->hosts[end->process->host].name;
	uint32_t pid = end->process->pid;

	if (end->thread->state == THREAD_STOPPED)
		return arena_printf(arena,
				    "find who stopped it; to resume it, run on %s: kill -CONT %u",
				    host, pid);
	if (end->thread->state == THREAD_TRACED)
		return arena_printf(arena,
				    "detach the debugger: TracerPid in /proc/%u/status on %s", pid,
				    host);
	if (end->thread->state == THREAD_FROZEN)
		return arena_printf(arena, "thaw the cgroup in /proc/%u/cgroup on %s", pid, host);
	if (!*wait->object || end->info->call.kind != CALL_NONE || chain_link_is_at_prompt(end) ||
	    end->info->marks & MARK_LOADER_WAIT || awaits_process(end))
		return NULL;
	if (wait->kind == WAIT_FILE || wait->kind == WAIT_PAGE_FAULT)
		return arena_printf(arena, "check the mount of %s on %s", wait->object, host);
	if (wait->kind == WAIT_PIPE)
		return arena_printf(
			arena,
			"%s on %s is a pipe: find the process that should be at its other end",
			wait->object, host);
	if (wait->kind == WAIT_SOCKET)
		return arena_printf(arena,
				    "check the server at %s from %s, and give the call a timeout",
				    wait->object, host);
	return NULL;
}

const char *local_cause_advise_on_lock(const struct chain_link *end)
{
	if (end->info->marks & MARK_CHILD_WAIT)
		return "find why the processes that it waits for have died or do not answer";
	if (end->info->marks & MARK_QUEUE)
		return "find the thread that should fill or empty that queue; it may have died";
	return cause_advice(CAUSE_LOCK_WAIT);
}
