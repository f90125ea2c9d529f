/* SPDX-License-Identifier: MIT */
/*
 * The unwinder: one step up a native stack, and one step up a chain of Python frames.
 *
 * This source is compiled both for BPF and for the host. A step sees only a cache of the process's
 * memory. If that lacks a line, the step changes nothing and asks its caller to fetch the line.
 */
#pragma once

#include <stdbool.h>

#include "bpf/walk.h"

#ifdef __bpf__
/*
 * The verifier checks a global function once, and a static one on every path that calls it. In
 * return, a global one must test its pointers.
 */
#define STEP_FUNCTION __attribute__((noinline, visibility("default")))
/* Keeps a range check on the very register that is then used, where the verifier can see it. */
#define KEEP_IN_REGISTER(variable) __asm__ volatile("" : "+r"(variable))
#else
#define STEP_FUNCTION static inline
#define KEEP_IN_REGISTER(variable) (void)(variable)
#endif

#define TRAMPOLINE_ALIGNMENT 4096
#define PYTHON_OWNER_C_STACK 3 /* and above: not a Python function's frame */

static inline void memory_clear(struct memory_cache *cache)
{
	for (int i = 0; i < MEMORY_LINES; i++)
		cache->tags[i] = 0;
}

/** Where to put the line that the cache wants. Call memory_filled() next. */
static inline void *memory_room(struct memory_cache *cache)
{
	return cache->words[cache->fills % MEMORY_LINES];
}

static inline void memory_filled(struct memory_cache *cache, bool was_readable)
{
	cache->tags[cache->fills++ % MEMORY_LINES] =
		cache->wanted | (was_readable ? MEMORY_LINE_READ : MEMORY_LINE_UNREADABLE);
}

/* The aligned word at @address; or 0, with the reason in the cache. Nothing is read after that. */
STEP_FUNCTION __u64 memory_word(struct memory_cache *cache, __u64 address)
{
	__u64 line = address & ~(MEMORY_LINE_SIZE - 1ULL);

	if (!cache || cache->stop)
		return 0;
	for (int i = 0; i < MEMORY_LINES; i++) {
		if (cache->tags[i] == (line | MEMORY_LINE_READ))
			return cache->words[i][address % MEMORY_LINE_SIZE / 8];
		if (cache->tags[i] == (line | MEMORY_LINE_UNREADABLE)) {
			cache->stop = WALK_FAULT;
			return 0;
		}
	}
	cache->wanted = line;
	cache->stop = WALK_WANTS_MEMORY;
	return 0;
}

/** The address whose rule leads to the next frame. A call can be a function's last instruction. */
static inline __u64 native_address(const struct native_cursor *cursor)
{
	return cursor->values[REG_PC] - cursor->after_call;
}

STEP_FUNCTION __u64 native_register(struct memory_cache *cache, const struct native_cursor *cursor,
				    __u64 number)
{
	if (!cache || !cursor || cache->stop)
		return 0;
	KEEP_IN_REGISTER(number);
	if (number >= REG_COUNT || !(cursor->known >> number & 1)) {
		cache->stop = WALK_NO_REGISTER;
		return 0;
	}
	return cursor->in_memory >> number & 1 ? memory_word(cache, cursor->values[number])
					       : cursor->values[number];
}

/* Where the caller's register @number has been saved. */
STEP_FUNCTION __u64 native_place(const struct unwind_rule *rule, __u64 number, __u64 base,
				 __u64 cfa)
{
	KEEP_IN_REGISTER(number);
	if (!rule || number >= REG_COUNT)
		return 0;
	return (rule->saved_at_base >> number & 1 ? base : cfa) + rule->offsets[number];
}

STEP_FUNCTION int native_restore(struct native_cursor *cursor, const struct unwind_rule *rule,
				 __u64 base, __u64 cfa)
{
	if (!cursor || !rule)
		return 0;
	for (int i = 0; i < REG_COUNT; i++)
		if (rule->saved >> i & 1)
			cursor->values[i] = native_place(rule, i, base, cfa);
	cursor->known = (cursor->known & ~rule->lost) | rule->saved;
	cursor->in_memory |= rule->saved;
	return 0;
}

STEP_FUNCTION __u64 native_real_return(const struct native_cursor *cursor, __u64 pc, __u64 cfa)
{
	if (!cursor || pc % TRAMPOLINE_ALIGNMENT)
		return pc;
	for (int i = 0; i < PROBED_RETURNS_MAX; i++)
		if (cfa - cursor->probed[i].sp <= sizeof(pc))
			return cursor->probed[i].address;
	return pc;
}

/** Move @cursor to the caller's frame by @rule, or leave it and say why. */
STEP_FUNCTION enum walk_stop native_step(struct memory_cache *cache, struct native_cursor *cursor,
					 const struct unwind_rule *rule)
{
	if (!cache || !cursor || !rule)
		return WALK_FAULT;
	if (rule->flags & (RULE_ROOT | RULE_UNSUPPORTED))
		return rule->flags & RULE_ROOT ? WALK_ROOT : WALK_UNSUPPORTED;
	cache->stop = WALK_GOING;

	__u64 base = native_register(cache, cursor, rule->base), cfa = base + rule->base_offset;
	__u64 column = rule->return_register % 64, pc;

	if (rule->flags & RULE_INDIRECT)
		cfa = memory_word(cache, cfa) + rule->addend;
	if (cache->stop)
		return cache->stop;
	/* Only a function that was interrupted can have a frame of no size. */
	if (cfa % 8 ||
	    (!(rule->flags & RULE_SIGNAL) && cfa < cursor->values[REG_SP] + cursor->after_call))
		return WALK_CORRUPT;
	if (rule->saved >> column & 1)
		pc = memory_word(cache, native_place(rule, column, base, cfa));
	else if (column == REG_PC || rule->lost >> column & 1)
		return WALK_UNSUPPORTED;
	else
		pc = native_register(cache, cursor, column);
	if (cache->stop)
		return cache->stop;

	native_restore(cursor, rule, base, cfa);
	cursor->values[REG_PC] = native_real_return(cursor, pc & CODE_ADDRESS_MASK, cfa);
	cursor->values[REG_SP] = cfa;
	cursor->after_call = !(rule->flags & RULE_SIGNAL);
	cursor->known &= cursor->after_call ? REGS_CALLEE_SAVED : REGS_ALL;
	cursor->known |= REG_BIT(REG_PC) | REG_BIT(REG_SP);
	cursor->in_memory &= ~(REG_BIT(REG_PC) | REG_BIT(REG_SP));
	return WALK_GOING;
}

/** Find the thread's innermost Python frame. */
STEP_FUNCTION enum walk_stop python_start(struct memory_cache *cache, struct python_cursor *cursor)
{
	if (!cache || !cursor || !cursor->thread_state)
		return WALK_ROOT;

	const struct python_shape *shape = &cursor->shape;

	cache->stop = WALK_GOING;
	cursor->cframe = 0;
	if (shape->thread_cframe)
		cursor->cframe = memory_word(cache, cursor->thread_state + shape->thread_cframe);
	cursor->frame =
		memory_word(cache, shape->thread_frame ? cursor->thread_state + shape->thread_frame
						       : cursor->cframe + shape->cframe_frame);
	if (cache->stop)
		return cache->stop;
	cursor->started = true;
	return cursor->frame ? WALK_GOING : WALK_ROOT;
}

/** Read the frame at @cursor into @ret and move on. Return: WALK_GOING, WALK_ROOT or why not. */
STEP_FUNCTION enum walk_stop python_step(struct memory_cache *cache, struct python_cursor *cursor,
					 struct python_frame *ret)
{
	if (!cache || !cursor || !ret || cursor->frame % 8)
		return WALK_FAULT;

	const struct python_shape *shape = &cursor->shape;
	__u64 frame = cursor->frame, cframe = cursor->cframe;

	cache->stop = WALK_GOING;
	ret->address = frame;
	ret->anchor = cframe;
	ret->code = memory_word(cache, frame + shape->frame_code) & ~PYTHON_REFERENCE_TAGS;
	ret->instruction = memory_word(cache, frame + shape->frame_instruction);

	__u64 previous = memory_word(cache, frame + shape->frame_previous);
	__u8 marker =
		memory_word(cache, frame + shape->frame_marker) >> shape->frame_marker % 8 * 8;

	if (shape->style == PYTHON_SHIMS) {
		ret->anchor = marker >= PYTHON_OWNER_C_STACK ? frame : 0;
		ret->code = marker >= PYTHON_OWNER_C_STACK ? 0 : ret->code;
	} else if (cframe && (shape->style == PYTHON_CFRAME_EACH || marker)) {
		__u64 outer = memory_word(cache, cframe + shape->cframe_previous);

		/* In 3.11, throw() links in generators that no call of the evaluator runs. */
		if (shape->style == PYTHON_CFRAME_EACH || !outer ||
		    memory_word(cache, outer + shape->cframe_frame) == previous)
			cframe = outer;
	}
	if (cache->stop)
		return cache->stop;
	ret->name = ret->code ? memory_word(cache, ret->code + shape->code_name) : 0;
	if (cache->stop == WALK_WANTS_MEMORY)
		return WALK_WANTS_MEMORY;
	cursor->cframe = cframe;
	cursor->frame = previous;
	return previous ? WALK_GOING : WALK_ROOT;
}
