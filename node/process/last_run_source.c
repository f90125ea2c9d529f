// SPDX-License-Identifier: MIT
#include "node/process/last_run_source.h"

#include <sys/param.h>

#include "node/process/target.h"
#include "node/process/task_clock.h"
#include "protocol/libraries/libraries.h"

#define TIMED_THREADS_MAX 256 /* of one process; the rest are left at 0 */

struct last_run {
	uint64_t switches;
	uint64_t cpu_us;
	int64_t monotonic_ns;
	uint32_t tid;
};

/* The answers in the last sample, so that a thread that sleeps on keeps exactly the same time. */
struct last_runs {
	size_t count;
	struct last_run items[];
};

static bool matters(const struct evidence_context *context, const struct thread *thread)
{
	const struct stack *stack =
		dictionary_stack(context->dictionary, thread->activity->stack_id);

	for (uint32_t i = 0; stack && i < stack->frame_count; i++)
		if (stack->frames[i].kind == FRAME_PYTHON)
			return true;
	return thread->tid == context->target->pid || thread->state == THREAD_BLOCKED ||
	       library_name_is(NAME_BACKWARD_THREAD, thread->activity->name);
}

static int64_t recall(const struct last_runs *earlier, const struct thread *thread)
{
	for (size_t i = 0; earlier && i < earlier->count; i++) {
		const struct last_run *run = &earlier->items[i];

		if (run->tid == thread->tid && run->switches == thread->switches &&
		    run->cpu_us == thread->cpu_us)
			return run->monotonic_ns;
	}
	return 0;
}

static int gather(void *state, const struct evidence_context *context, struct error *err)
{
	const struct sample *sample = context->sample;
	int64_t sampled_ns = sample->time_ns - context->wall_offset_ns;
	struct last_run runs[TIMED_THREADS_MAX];
	size_t count = 0;

	for_each_item(thread, sample->threads, sample->thread_count) {
		if (count == TIMED_THREADS_MAX || evidence_is_recalled(context, thread) ||
		    !matters(context, thread))
			continue;

		int64_t run_ns = thread->state == THREAD_RUNNING
					 ? sampled_ns
					 : recall(*context->memo, thread)
						   ?: task_clock_last_run_ns(
							      state, context->target->proc_fd,
							      thread->tid);

		if (!run_ns)
			continue;
		run_ns = MIN(run_ns, sampled_ns);
		thread->last_run_ns = run_ns + context->wall_offset_ns;
		runs[count++] =
			(struct last_run){ thread->switches, thread->cpu_us, run_ns, thread->tid };
	}

	struct last_runs *kept = realloc(*context->memo, sizeof(*kept) + count * sizeof(*runs));

	if (!kept)
		return error_set(err, -ENOMEM, "when threads last ran");
	kept->count = count;
	memcpy(kept->items, runs, count * sizeof(*runs));
	*context->memo = kept;
	return 0;
}

const struct evidence_source last_run_source = {
	.name = "last runs",
	.may_block = true, /* it does not, but it needs the stacks */
	.state_size = sizeof(struct task_clocks),
	.gather = gather,
};
