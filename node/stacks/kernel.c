// SPDX-License-Identifier: MIT
#include "node/stacks/kernel.h"

#include "node/process/procfs.h"

#define STACK_TEXT_MAX 8192
#define SCRATCH_BYTES_MAX (1 << 20)

struct frame kernel_frame_from(const char *text, struct arena *arena)
{
	const char *module = strstr(text, " [");

	module = module ? module + 2 : "";
	return (struct frame){ .kind = FRAME_KERNEL,
			       .function = arena_text(arena, text, strcspn(text, "+. ")),
			       .module = arena_text(arena, module, strcspn(module, "] ")),
			       .file = "" };
}

int kernel_stack_read(const struct target *target, uint32_t tid, struct arena *arena,
		      struct frame ret[TRACE_KERNEL_FRAMES])
{
	char text[STACK_TEXT_MAX];
	ssize_t length = procfs_read(target->proc_fd, tid, "stack", text, sizeof(text));
	int count = 0;

	for (char *rest = text, *line;
	     count < TRACE_KERNEL_FRAMES && (line = strsep(&rest, "\n"));) {
		const char *name = strstr(line, ">] ");

		if (name && rest)
			ret[count++] = kernel_frame_from(name + 3, arena);
	}
	return length < 0 ? length : count;
}

static int gather(void *state _unused_, const struct evidence_context *context,
		  struct error *err _unused_)
{
	for_each_item(thread, context->sample->threads, context->sample->thread_count) {
		_cleanup_(arena_deinit) struct arena scratch = ARENA_INIT(SCRATCH_BYTES_MAX);
		struct frame frames[TRACE_KERNEL_FRAMES];
		int count =
			thread->state == THREAD_RUNNING || evidence_is_recalled(context, thread)
				? 0
				: kernel_stack_read(context->target, thread->tid, &scratch, frames);

		if (count == -EPERM)
			break;
		if (count <= 0)
			continue;

		const struct stack *stack = dictionary_add_stack(
			context->dictionary,
			&(struct stack){ .frames = frames,
					 .frame_count = count,
					 .incomplete = "the process's memory could not be read" });

		thread->activity->stack_id = stack ? stack->id : 0;
		thread->unwinder = stack ? UNWINDER_PROC : UNWINDER_NONE;
	}
	return 0;
}

const struct evidence_source kernel_stacks_source = { .name = "kernel stacks", .gather = gather };
