// SPDX-License-Identifier: MIT
#include "coordinator/analysis/stacks/frame_class.h"

#include "base/hash.h"
#include "base/text.h"
#include "protocol/libraries/libraries.h"

/* Kernel frames within which a sleep shows, unless it is waiting for something else in turn. */
#define SLEEP_DEPTH_MAX 5

bool frame_is_in_application_package(const struct frame *frame)
{
	return frame->kind == FRAME_PYTHON && strstr(frame->file, "-packages/") &&
	       !library_name_is(NAME_FRAMEWORK_FILE, frame->file);
}

/* A frame of the C or C++ library. */
static bool is_runtime(const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE &&
	       library_name_is(NAME_RUNTIME_OBJECT, text_basename(frame->module));
}

bool frame_is_informative(const struct frame *frame)
{
	if (frame->kind == FRAME_KERNEL)
		return !library_name_is(NAME_KERNEL_PLUMBING, frame->function);
	return frame->kind == FRAME_PYTHON ||
	       (*frame->function && !frame_is_plumbing(frame) && !is_runtime(frame));
}

uint64_t frame_hash_line(uint64_t hash, const struct frame *frame)
{
	return frame ? hash_number(hash_text(hash_text(hash, frame->function), frame->file),
				   frame->line)
		     : hash_number(hash, 0);
}

/* The kernel's side of these says nothing that the C library's frame does not. */
static bool is_in_ordinary_sleep(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->frame_count && stack->frames[i].kind == FRAME_KERNEL; i++)
		if (library_name_is(NAME_KERNEL_SLEEP, stack->frames[i].function))
			return i < SLEEP_DEPTH_MAX;
	return false;
}

bool stack_folds_frame(const struct stack *stack, uint32_t index)
{
	const struct frame *frame = &stack->frames[index];

	if (frame->kind == FRAME_KERNEL)
		return library_name_is(NAME_KERNEL_PLUMBING, frame->function) ||
		       is_in_ordinary_sleep(stack);
	if (frame->kind == FRAME_PYTHON)
		return false;
	/* The inner workings of the C and C++ libraries. */
	if (is_runtime(frame) && index + 1 < stack->frame_count && is_runtime(frame + 1) &&
	    (!*frame->function || *frame->function == '_'))
		return true;
	/* Of a run of frames with no name in one library, the innermost stands for all. */
	return index && (frame_is_plumbing(frame) || (!*frame->function && !*frame[-1].function &&
						      text_equal(frame->module, frame[-1].module)));
}
