// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/shown_frames.h"

#include "base/array.h"
#include "base/text.h"

/* Both are NULL if the stacks have nothing in common, or do not part outside their call. */
struct parting {
	const struct frame *frame;
	const struct frame *callee; /* or NULL */
};

/* The next Python frame inwards from @frame that is outside the stack's call; or NULL. */
static const struct frame *step_inwards(const struct stack_info *info, const struct frame *frame)
{
	const struct frame *limit =
		info->stack->frames + (info->call.kind == CALL_NONE ? 0 : info->call_frame + 1);

	while (frame > limit)
		if ((--frame)->kind == FRAME_PYTHON)
			return frame;
	return NULL;
}

static const struct frame *outermost(const struct stack_info *info)
{
	return info && info->stack && info->stack->frame_count && !info->loop_stack
		       ? step_inwards(info, info->stack->frames + info->stack->frame_count)
		       : NULL;
}

static struct parting find_parting(const struct stack_info *info, const struct stack_info *other)
{
	const struct frame *own = outermost(info), *theirs = outermost(other), *shared = NULL;

	while (own && theirs && text_equal(own->function, theirs->function) &&
	       text_equal(own->file, theirs->file)) {
		bool is_same_line = own->line == theirs->line;

		shared = own;
		own = step_inwards(info, own);
		theirs = step_inwards(other, theirs);
		if (!is_same_line)
			break;
		if (!own && !theirs)
			return (struct parting){ 0 };
	}
	while (own && library_name_is(NAME_WRAPPER_FUNCTION, own->function))
		own = step_inwards(info, own);
	return (struct parting){ shared, shared ? own : NULL };
}

bool shown_frames_part_in_library(const struct stack_info *info, const struct stack_info *other)
{
	const struct frame *frame = find_parting(info, other).frame;

	return frame && frame_file_is_library(frame->file);
}

static void add_once(struct evidence_line *line, const struct frame *frame)
{
	for_each_item(known, &line->frames[0], line->frame_count)
		if (*known == frame)
			return;
	evidence_add_frame(line, frame);
}

static int compare_depths(const void *a, const void *b)
{
	return array_order(*(const struct frame *const *)a, *(const struct frame *const *)b);
}

void shown_frames_add(struct evidence_line *line, const struct stack_info *info,
		      const struct stack_info *other)
{
	struct parting parting = find_parting(info, other);

	if (!line)
		return;
	if (info->library && (info->loop_stack || info->library < info->place))
		add_once(line, info->library);
	add_once(line, info->entry);
	for_each_item(frame, &info->user[0], info->user_count)
		if (*(*frame)->function || frame == info->user)
			add_once(line, *frame);
	if (!info->user_count)
		add_once(line, info->place);
	if (!parting.frame)
		return;
	add_once(line, parting.callee);
	add_once(line, parting.frame);
	array_sort(line->frames, line->frame_count, compare_depths);
}

void shown_frames_add_traceback(struct evidence_line *line, const struct frame *frames,
				uint32_t count)
{
	for_each_item(frame, frames, line ? count : 0)
		if (frame == frames || (!frame_file_is_library(frame->file) &&
					line->frame_count < STACK_INFO_USER_FRAMES_MAX))
			evidence_add_frame(line, frame);
}
