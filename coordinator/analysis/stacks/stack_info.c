// SPDX-License-Identifier: MIT
#include "coordinator/analysis/stacks/stack_info.h"

#include "base/hash.h"
#include "coordinator/analysis/stacks/frame_class.h"
#include "protocol/site_hash.h"

const struct stack_info stack_info_none = { .call.name = "" };

static struct library_call call_of_frame(const struct frame *frame)
{
	return library_find_call(frame->kind == FRAME_PYTHON ? frame->file : NULL, frame->function);
}

static unsigned int marks_of_frame(const struct frame *frame)
{
	return library_find_marks(frame->kind == FRAME_PYTHON ? frame->file : NULL,
				  frame->function);
}

/* Read the frames below the user's innermost one. */
static void read_callee(struct stack_info *info, uint32_t index)
{
	const struct frame *frame = &info->stack->frames[index];
	struct library_call call = call_of_frame(frame);
	unsigned int marks = marks_of_frame(frame);
	bool is_innermost = !info->library || info->library->kind != FRAME_PYTHON;

	info->marks |= is_innermost ? marks : marks & ~MARK_COMMAND_LOOP;
	/* A wrapper that takes any operation says less than what it wraps. */
	if (call.kind != CALL_NONE && (call.kind != CALL_WORK || info->call.kind == CALL_NONE ||
				       info->call.kind == CALL_GPU)) {
		info->call = call;
		info->call_frame = index;
	}
	if (!frame_is_informative(frame))
		return;
	if (frame->kind == FRAME_PYTHON && !library_name_is(NAME_WRAPPER_FUNCTION, frame->function))
		info->entry = frame;
	if (frame->kind == FRAME_KERNEL)
		info->kernel = info->kernel ?: frame;
	else if (frame->kind == FRAME_PYTHON || !info->library)
		info->library = frame;
}

static void choose_place(struct stack_info *info, uint32_t count)
{
	const struct frame *in_package = NULL, *in_python = NULL;

	/* Inwards, so that the innermost of each kind remains. */
	for (uint32_t i = count; i-- > 0;) {
		const struct frame *frame = &info->stack->frames[i];

		if (frame->kind == FRAME_PYTHON)
			in_python = frame;
		if (frame_is_in_application_package(frame))
			in_package = frame;
	}
	info->place = info->user[0] ?: in_package ?: in_python ?: info->library;
	if (!info->user_count)
		info->entry = NULL;
	if (info->library == info->place)
		info->library = NULL;
}

static void stack_info_init(struct stack_info *info, const struct stack *stack)
{
	uint32_t count = 0;

	*info = stack_info_none;
	info->stack = stack;
	for_each_item(frame, stack->frames, stack->frame_count)
		info->has_python |= frame->kind == FRAME_PYTHON;

	for (; count < stack->frame_count; count++) {
		const struct frame *frame = &stack->frames[count];
		unsigned int marks = marks_of_frame(frame);

		if (marks & MARK_CHILD_START)
			break;
		info->all_marks |= marks;
		info->marks |= marks & (MARK_LOADER_WORK | MARK_AT_EXIT);
		/* A statically linked MPI or CUDA runtime is in the user's own executable. */
		if (frame_is_users(frame, info->has_python) &&
		    call_of_frame(frame).kind == CALL_NONE) {
			if (info->user_count < STACK_INFO_USER_FRAMES_MAX)
				info->user[info->user_count++] = frame;
		} else if (!info->user_count || (frame->kind == FRAME_NATIVE &&
						 frame_is_users(frame, info->has_python))) {
			info->user_count = 0;
			info->user[0] = NULL;
			read_callee(info, count);
		}
	}
	if (info->call.kind != CALL_NONE)
		info->library = &stack->frames[info->call_frame];
	choose_place(info, count);

	const struct frame *frame =
		info->call.kind == CALL_NONE ? info->place : &stack->frames[info->call_frame + 1];

	info->site = hash_text(0, info->call.name);
	for (; frame && frame < stack->frames + count; frame++)
		if (frame->kind == (info->has_python ? FRAME_PYTHON : FRAME_NATIVE))
			info->site = site_hash_frame(info->site, frame);
}

const struct stack_info *stack_infos_get(struct stack_infos *infos, uint64_t stack_id)
{
	if (!stack_id)
		return &stack_info_none;
	if (infos->latest && infos->latest->stack->id == stack_id)
		return infos->latest;

	const struct stack *stack = dictionary_stack(infos->dictionary, stack_id);
	struct stack_info *info =
		stack ? index_item(&infos->index, infos->arena, stack_id, sizeof(*info)) : NULL;

	if (info && !info->stack)
		stack_info_init(info, stack);
	infos->latest = info;
	return info ?: &stack_info_none;
}

const struct stack_info *stack_infos_get_awaiting(struct stack_infos *infos, uint64_t loop_stack_id,
						  uint64_t stack_id)
{
	const struct stack_info *loop = stack_infos_get(infos, loop_stack_id);
	const struct stack_info *coroutine = stack_infos_get(infos, stack_id);

	/* A library's call may run a loop of its own, and says more than its coroutines do. */
	if (!loop->stack || !coroutine->place || loop->call.kind != CALL_NONE)
		return loop;

	struct stack_info *info = index_item(&infos->awaiting, infos->arena,
					     hash_number(loop_stack_id, stack_id), sizeof(*info));

	if (!info || info->stack)
		return info ?: loop;
	*info = *coroutine;
	info->loop_stack = loop->stack;
	info->marks |=
		loop->marks | MARK_JOIN; /* it may await a call that runs on another thread */
	info->all_marks |= loop->all_marks;
	info->site = hash_number(loop->site, coroutine->site);
	for (uint32_t i = 0; i < loop->user_count && info->user_count < STACK_INFO_USER_FRAMES_MAX;
	     i++)
		info->user[info->user_count++] = loop->user[i];
	if (!coroutine->user_count && loop->user_count) {
		info->library = coroutine->place;
		info->place = loop->place;
	}
	return info;
}
