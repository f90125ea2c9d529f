/* SPDX-License-Identifier: MIT */
/*
 * The unwinder: one step up a native stack, and one step up a chain of Python frames.
 *
 * This source is compiled both for BPF and for the host. Whoever includes it then defines
 * struct walker and the two functions declared below.
 */
#pragma once

#include <stdbool.h>

#include "bpf/walk.h"

#ifdef __bpf__
/* Keeps a range check on the very register that is then used, where the verifier can see it. */
#define KEEP_IN_REGISTER(variable) __asm__ volatile("" : "+r"(variable))
#else
#define KEEP_IN_REGISTER(variable) (void)(variable)
#endif

#define PYTHON_OWNER_C_STACK 3 /* and above: not a Python function's frame */
#define PYTHON_REFERENCE_TAGS 3ULL

struct walker;

static struct memory_cache *walker_cache(struct walker *walker);

/** Copy MEMORY_LINE_SIZE bytes of the process from the aligned @address. */
static bool walker_copy_line(struct walker *walker, __u64 address, void *ret);

static inline void memory_cache_clear(struct memory_cache *cache)
{
	for (int i = 0; i < MEMORY_LINES; i++)
		cache->tags[i] = 0;
}

/* Gives 0 and sets the cache's `failed` if the word cannot be read. */
static __attribute__((noinline)) __u64 walker_word(struct walker *walker, __u64 address)
{
	struct memory_cache *cache = walker_cache(walker);
	__u64 line = address & ~(MEMORY_LINE_SIZE - 1ULL);
	__u64 slot = address / MEMORY_LINE_SIZE % MEMORY_LINES;

	if (cache->tags[slot] != line + 1) {
		cache->tags[slot] = 0;
		if (!walker_copy_line(walker, line, cache->words[slot])) {
			cache->failed = true;
			return 0;
		}
		cache->tags[slot] = line + 1;
	}
	return cache->words[slot][address % MEMORY_LINE_SIZE / 8];
}

/** The address whose rule leads to the next frame. A call can be a function's last instruction. */
static inline __u64 native_address(const struct native_cursor *cursor)
{
	return cursor->values[REG_PC] - cursor->after_call;
}

static inline bool native_register(struct walker *walker, const struct native_cursor *cursor,
				   __u64 number, __u64 *ret)
{
	KEEP_IN_REGISTER(number);
	if (number >= REG_COUNT || !(cursor->known >> number & 1))
		return false;
	*ret = cursor->values[number];
	if (cursor->in_memory >> number & 1)
		*ret = walker_word(walker, *ret);
	return true;
}

/* Masks and no branches, since the verifier would follow each branch for each register. */
static inline void native_restore(struct native_cursor *cursor, const struct unwind_rule *rule,
				  __u64 base, __u64 cfa)
{
	for (int i = 0; i < REG_COUNT; i++) {
		__u64 saved = -(rule->saved >> i & 1), at_base = -(rule->saved_at_base >> i & 1);

		KEEP_IN_REGISTER(saved);
		KEEP_IN_REGISTER(at_base);

		__u64 place = ((base & at_base) | (cfa & ~at_base)) + rule->offsets[i];

		cursor->values[i] = (place & saved) | (cursor->values[i] & ~saved);
	}
	cursor->known = (cursor->known & ~rule->lost) | rule->saved;
	cursor->in_memory |= rule->saved;
}

/** Move @cursor to the caller's frame by @rule. If that fails, its stack pointer is unchanged. */
static inline enum walk_stop native_step(struct walker *walker, struct native_cursor *cursor,
					 const struct unwind_rule *rule)
{
	struct memory_cache *cache = walker_cache(walker);
	__u64 sp = cursor->values[REG_SP], base, cfa, pc;

	if (rule->flags & (RULE_ROOT | RULE_UNSUPPORTED))
		return rule->flags & RULE_ROOT ? WALK_ROOT : WALK_UNSUPPORTED;
	cache->failed = false;
	if (!native_register(walker, cursor, rule->base, &base))
		return WALK_NO_REGISTER;
	cfa = base + rule->base_offset;
	if (rule->flags & RULE_INDIRECT)
		cfa = walker_word(walker, cfa) + rule->addend;
	if (cache->failed)
		return WALK_FAULT;
	/* Only a function that was interrupted can have a frame of no size. */
	if (cfa % 8 || (!(rule->flags & RULE_SIGNAL) && cfa < sp + cursor->after_call))
		return WALK_CORRUPT;

	native_restore(cursor, rule, base, cfa);
	if (!native_register(walker, cursor, rule->return_register, &pc))
		return WALK_NO_REGISTER;
	if (cache->failed)
		return WALK_FAULT;
	cursor->values[REG_PC] = pc & CODE_ADDRESS_MASK;
	cursor->values[REG_SP] = cfa;
	cursor->after_call = !(rule->flags & RULE_SIGNAL);
	if (cursor->after_call)
		cursor->known &= REGS_CALLEE_SAVED;
	cursor->known |= REG_BIT(REG_PC) | REG_BIT(REG_SP);
	cursor->in_memory &= ~(REG_BIT(REG_PC) | REG_BIT(REG_SP));
	return WALK_GOING;
}

/** Find the thread's innermost Python frame. */
static inline enum walk_stop python_start(struct walker *walker, struct python_cursor *cursor)
{
	const struct python_shape *shape = &cursor->shape;
	struct memory_cache *cache = walker_cache(walker);

	if (!cursor->thread_state)
		return WALK_ROOT;
	cache->failed = false;
	cursor->cframe = 0;
	if (shape->thread_cframe)
		cursor->cframe = walker_word(walker, cursor->thread_state + shape->thread_cframe);
	cursor->frame =
		walker_word(walker, shape->thread_frame ? cursor->thread_state + shape->thread_frame
							: cursor->cframe + shape->cframe_frame);
	if (cache->failed)
		return WALK_FAULT;
	cursor->started = true;
	return cursor->frame ? WALK_GOING : WALK_ROOT;
}

/** Read the frame at @cursor into @ret, and move on. After WALK_FAULT, neither has happened. */
static inline enum walk_stop python_step(struct walker *walker, struct python_cursor *cursor,
					 struct python_frame *ret)
{
	const struct python_shape *shape = &cursor->shape;
	struct memory_cache *cache = walker_cache(walker);
	__u64 frame = cursor->frame, cframe = cursor->cframe;

	cache->failed = frame % 8;
	ret->address = frame;
	ret->anchor = cframe;
	ret->code = walker_word(walker, frame + shape->frame_code) & ~PYTHON_REFERENCE_TAGS;
	ret->instruction = walker_word(walker, frame + shape->frame_instruction);

	__u64 previous = walker_word(walker, frame + shape->frame_previous);
	__u8 marker =
		walker_word(walker, frame + shape->frame_marker) >> shape->frame_marker % 8 * 8;

	if (shape->style == PYTHON_SHIMS) {
		ret->anchor = marker >= PYTHON_OWNER_C_STACK ? frame : 0;
		ret->code = marker >= PYTHON_OWNER_C_STACK ? 0 : ret->code;
	} else if (cframe && (shape->style == PYTHON_CFRAME_EACH || marker)) {
		cframe = walker_word(walker, cframe + shape->cframe_previous);
	}
	if (cache->failed)
		return WALK_FAULT;
	ret->name = ret->code ? walker_word(walker, ret->code + shape->code_name) : 0;
	cursor->cframe = cframe;
	cursor->frame = previous;
	return previous ? WALK_GOING : WALK_ROOT;
}
