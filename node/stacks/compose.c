// SPDX-License-Identifier: MIT
#include "node/stacks/compose.h"

#include "base/text.h"

#define EVALUATOR "_PyEval_EvalFrameDefault"
#define NO_FRAME UINT32_MAX
#define TOO_DEEP "the stack is too deep"

struct composer {
	const struct stack_draft *draft;
	struct stack *stack;
	uint32_t next_call;
	struct activity *activity;
	bool moved[ACTIVITY_VARIABLES_MAX]; /* the variable has the index of a frame by now */
	bool has_place; /* the next call's anchor lies in one of the native frames */
};

static const char *explain_native(const struct trace *trace, struct code_regions *regions,
				  struct arena *arena)
{
	static const char *const reasons[] = {
		[WALK_GOING] = "the thread is running, and no perf sample of it could be taken",
		[WALK_ROOT] = "",
		[WALK_FAULT] = "the rest of the native stack could not be read",
		[WALK_TOO_DEEP] = TOO_DEEP,
		[WALK_NO_REGISTER] = "the next native frame needs a register that is not known",
		[WALK_CORRUPT] = "the native stack is damaged after the last frame shown",
		[WALK_UNSUPPORTED] = "the last native frame has an unwind rule of an unknown form",
		[WALK_NO_TABLE] = "the last native frame has no unwind table or frame pointer",
		[WALK_PROBED] = "a return probe hides the caller of the last native frame",
		[WALK_NO_START] = "no native frames, since the kernel does not show the registers",
	};

	if (trace->native_stop != WALK_NO_FILE)
		return reasons[trace->native_stop];

	const struct region *region =
		code_regions_find(regions, trace->native[trace->native_count - 1].address);

	return arena_printf(arena, "cannot read the unwind table of %s: %s", region->mapping.path,
			    region->failure == -ESTALE ? "it has been deleted or replaced"
			    : region->failure	       ? strerror(-region->failure)
						       : "it could not be parsed");
}

static const char *explain_python(enum walk_stop stop, bool is_torn)
{
	if (stop == WALK_ROOT)
		return is_torn ? "the Python frames may be from a moment after the native ones"
			       : "";
	if (stop == WALK_GOING)
		return "the Python frames kept changing while they were read";
	return stop == WALK_TOO_DEEP ? TOO_DEEP
				     : "the chain of Python frames breaks after the last one shown";
}

static void *copy_of(struct arena *arena, const void *items, size_t count, size_t size)
{
	void *copy = arena_alloc(arena, count, size);

	return copy ? memcpy(copy, items, count * size) : NULL;
}

int draft_from_trace(const struct trace *trace, struct code_regions *regions,
		     struct python_reader *python, struct arena *arena, struct stack_draft *ret)
{
	enum walk_stop python_stop = trace->python_stop;
	struct stack_draft draft = {
		.kernel =
			copy_of(arena, trace->kernel, trace->kernel_count, sizeof(*trace->kernel)),
		.native =
			copy_of(arena, trace->native, trace->native_count, sizeof(*trace->native)),
		.calls = arena_new(arena, struct python_call, trace->python_count),
		.kernel_count = trace->kernel_count,
		.native_count = trace->native_count,
		.native_end = trace->native_end,
	};

	if (!draft.kernel || !draft.native || !draft.calls)
		return -ENOMEM;
	if (trace->python_count && !python_calls_from(python, trace->python, trace->python_count,
						      draft.calls, &draft.call_count))
		python_stop = WALK_CORRUPT;

	const char *native = explain_native(trace, regions, arena),
		   *other = explain_python(python_stop, trace->is_torn);

	draft.incomplete = !*other || text_equal(native, other) ? native
			   : *native ? arena_printf(arena, "%s; %s", native, other)
				     : other;
	for_each_item(frame, draft.native, draft.native_count) {
		const struct region *region = code_regions_find(regions, frame->address);

		if (region && region->loaded.module)
			module_want(region->loaded.module, frame->address - region->loaded.bias);
	}
	*ret = draft;
	return 0;
}

static void add(struct stack *stack, struct frame frame)
{
	if (stack->frame_count < STACK_FRAMES_MAX)
		stack->frames[stack->frame_count++] = frame;
	else
		stack->incomplete = TOO_DEEP;
}

static uint64_t native_frame_end(const struct stack_draft *draft, uint32_t index)
{
	return index + 1 < draft->native_count ? draft->native[index + 1].sp : draft->native_end;
}

static bool holds_anchor(const struct stack_draft *draft, uint32_t index, uint64_t anchor)
{
	return anchor >= draft->native[index].sp && anchor < native_frame_end(draft, index);
}

static void look_ahead(struct composer *composer, uint32_t from)
{
	const struct stack_draft *draft = composer->draft;
	uint64_t anchor = composer->next_call < draft->call_count
				  ? draft->calls[composer->next_call].anchor
				  : 0;

	composer->has_place = false;
	for (uint32_t i = from; anchor && i < draft->native_count && !composer->has_place; i++)
		composer->has_place = holds_anchor(draft, i, anchor);
}

/* Add the calls that one native call of the evaluator runs. */
static void add_run(struct composer *composer)
{
	struct activity *activity = composer->activity;
	const struct stack_draft *draft = composer->draft;
	uint64_t anchor = draft->calls[composer->next_call].anchor;

	do {
		const struct python_call *call = &draft->calls[composer->next_call];

		for (uint32_t i = 0; i < activity->variable_count; i++) {
			if (!composer->moved[i] &&
			    activity->variables[i].frame == composer->next_call) {
				activity->variables[i].frame = composer->stack->frame_count;
				composer->moved[i] = true;
			}
		}
		add(composer->stack, python_call_frame(call));
	} while (++composer->next_call < draft->call_count && anchor &&
		 draft->calls[composer->next_call].anchor == anchor);
}

/* Add any calls that are inlined at @address. Return: the frame of the function itself. */
static struct frame add_inlined(struct stack *stack, struct code_regions *regions, uint64_t address)
{
	const struct region *region = code_regions_find(regions, address);
	struct frame frame = { .function = "", .file = "", .module = "", .address = address };
	const struct frame *frames = NULL;
	uint32_t count = 0;

	if (!region)
		return frame;
	if (region->loaded.module) {
		frame.address -= region->loaded.bias;
		count = module_describe(region->loaded.module, frame.address, &frames);
	} else {
		frame.address += region->mapping.offset - region->mapping.start;
	}
	frame.module = *region->mapping.path ? region->mapping.path : "[generated]";
	for (uint32_t i = 0; i < count; i++) {
		const char *module = frame.module;

		frame = frames[i];
		frame.module = module;
		if (frame.inlined)
			add(stack, frame);
	}
	return frame;
}

static uint64_t frame_size(const struct stack_draft *draft, uint32_t index)
{
	return native_frame_end(draft, index) - draft->native[index].sp;
}

/* Return: "" if the function has no name. */
static const char *function_at(struct code_regions *regions, uint64_t address)
{
	const struct region *region = code_regions_find(regions, address);
	const struct frame *frames = NULL;
	uint32_t count = region && region->loaded.module
				 ? module_describe(region->loaded.module,
						   address - region->loaded.bias, &frames)
				 : 0;

	return count ? frames[count - 1].function : "";
}

static bool is_like_evaluator(const struct stack_draft *draft, struct code_regions *regions,
			      uint32_t index, uint32_t evaluator)
{
	uint64_t address = draft->native[index].address;

	return frame_size(draft, index) == frame_size(draft, evaluator) &&
	       code_regions_find(regions, address) ==
		       code_regions_find(regions, draft->native[evaluator].address) &&
	       !*function_at(regions, address);
}

/*
 * Without anchors, calls are placed by the evaluator's name, which its cold part lacks in a
 * stripped file. That part has the same size of frame, and is believed if it makes up for all that
 * lack one.
 *
 * Return: the index of a frame of the evaluator to compare with, or NO_FRAME.
 */
static uint32_t find_model_of_cold_parts(const struct stack_draft *draft,
					 struct code_regions *regions)
{
	uint32_t model = NO_FRAME, count = 0;

	if (!draft->call_count || draft->calls->anchor)
		return NO_FRAME;
	for (uint32_t i = 0; i < draft->native_count; i++) {
		if (text_equal(function_at(regions, draft->native[i].address), EVALUATOR)) {
			model = i;
			count++;
		}
	}
	for (uint32_t i = 0; model != NO_FRAME && i < draft->native_count; i++)
		count += is_like_evaluator(draft, regions, i, model);
	return count == draft->call_count ? model : NO_FRAME;
}

void draft_compose(const struct stack_draft *draft, struct code_regions *regions,
		   struct activity *activity, struct stack *ret)
{
	struct composer composer = { .draft = draft, .stack = ret, .activity = activity };
	uint32_t model = find_model_of_cold_parts(draft, regions);

	ret->frame_count = 0;
	ret->incomplete = draft->incomplete;
	for_each_item(frame, draft->kernel, draft->kernel_count)
		add(ret, *frame);
	look_ahead(&composer, 0);
	for (uint32_t i = 0; i < draft->native_count; i++) {
		struct frame frame = add_inlined(ret, regions, draft->native[i].address);

		if (model != NO_FRAME && is_like_evaluator(draft, regions, i, model))
			frame.function = EVALUATOR;
		/* With no anchor, as in 3.9, each call of the evaluator takes the next. */
		if (composer.next_call < draft->call_count &&
		    (composer.has_place
			     ? holds_anchor(draft, i, draft->calls[composer.next_call].anchor)
			     : text_equal(frame.function, EVALUATOR))) {
			add_run(&composer);
			look_ahead(&composer, i + 1);
		} else if (composer.next_call == draft->call_count && !*ret->incomplete &&
			   text_equal(frame.function, EVALUATOR)) {
			/* A torn reading, or frames that belong to another thread state. */
			ret->incomplete = "the outermost Python frames were not found";
		}
		add(ret, frame);
	}
	if (composer.next_call < draft->call_count && !*ret->incomplete)
		ret->incomplete = "some Python frames could not be placed among the native ones";
	while (composer.next_call < draft->call_count)
		add_run(&composer);
	while (activity->variable_count &&
	       activity->variables[activity->variable_count - 1].frame >= ret->frame_count)
		activity->variable_count--;
}
