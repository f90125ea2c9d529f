// SPDX-License-Identifier: MIT
#include "node/agent/workers/sleepers.h"

#define BYTES_MAX (4 << 20) /* for the threads of one process, and again for their stacks */

void sleepers_deinit(struct sleepers *sleepers)
{
	dictionary_deinit(&sleepers->stacks);
	arena_deinit(&sleepers->arena);
	*sleepers = (struct sleepers){ 0 };
}

/* Nothing in it can be changed by another thread: no variable, exception or owner of a lock. */
static bool is_sleeper(const struct thread *thread)
{
	const struct activity *activity = thread->activity;

	return thread->state == THREAD_SLEEPING &&
	       (activity->wait.kind == WAIT_FUTEX || activity->wait.kind == WAIT_SLEEP) &&
	       !activity->variable_count && !activity->exception_count &&
	       !activity->coroutine_count && !activity->holds_gil;
}

static struct thread copy_thread(const struct thread *thread, int64_t shift_ns, struct arena *arena)
{
	const struct activity *activity = thread->activity;
	struct thread copy = *thread;

	copy.last_run_ns += thread->last_run_ns ? shift_ns : 0;
	copy.activity = arena_new(arena, struct activity, 1);
	if (copy.activity)
		*copy.activity = (struct activity){
			.name = arena_text(arena, activity->name, strlen(activity->name)),
			.python_name = arena_text(arena, activity->python_name,
						  strlen(activity->python_name)),
			.stack_id = activity->stack_id,
			.wait = { "", "", activity->wait.address, .kind = activity->wait.kind,
				  .timed = activity->wait.timed },
		};
	return copy;
}

static bool copy_stack(const struct dictionary *from, uint64_t id, struct dictionary *to)
{
	const struct stack *stack = dictionary_stack(from, id);

	return stack && !*stack->incomplete &&
	       (dictionary_stack(to, id) || dictionary_add_stack(to, stack));
}

/*
 * The last round is not kept, and only has to show that the ranks move. If a thread that polls has
 * moved unseen, the job merely gets a whole snapshot.
 */
static bool holds(const struct thread *then, const struct thread *now,
		  const struct evidence_context *context)
{
	return (now->switches == then->switches && now->cpu_us == then->cpu_us) ||
	       (context->is_last && then->activity->wait.kind == WAIT_SLEEP);
}

void sleepers_recall(const struct sleepers *sleepers, struct evidence_context *context)
{
	const struct sample *sample = context->sample;
	bool *recalled = arena_new(context->arena, bool, sample->thread_count);

	for (uint32_t i = 1; recalled && i < sample->thread_count; i++) {
		struct thread *thread = &sample->threads[i];
		const struct thread *then = sample_thread(&sleepers->sample, thread->tid);

		if (!then || thread->state != THREAD_SLEEPING || !holds(then, thread, context) ||
		    !copy_stack(&sleepers->stacks, then->activity->stack_id, context->dictionary))
			continue;

		struct thread copy = copy_thread(then, context->wall_offset_ns, context->arena);

		if (!copy.activity)
			break;
		copy.switches = thread->switches;
		copy.cpu_us = thread->cpu_us;
		*thread = copy;
		recalled[i] = true;
	}
	context->recalled = recalled;
}

void sleepers_note(struct sleepers *sleepers, const struct evidence_context *context)
{
	const struct sample *sample = context->sample;
	struct sample *kept = &sleepers->sample;

	sleepers_deinit(sleepers);
	sleepers->arena = ARENA_INIT(BYTES_MAX);
	sleepers->stacks = DICTIONARY_INIT(BYTES_MAX);
	for (uint32_t i = 1; sample->status == SAMPLE_READ && i < sample->thread_count; i++) {
		const struct thread *thread = &sample->threads[i];

		if (is_sleeper(thread) &&
		    copy_stack(context->dictionary, thread->activity->stack_id, &sleepers->stacks))
			arena_push(&sleepers->arena, kept->threads, kept->thread_count,
				   copy_thread(thread, -context->wall_offset_ns, &sleepers->arena));
	}
	if (sleepers->arena.failed)
		sleepers_deinit(sleepers);
}
