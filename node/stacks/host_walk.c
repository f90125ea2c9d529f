// SPDX-License-Identifier: MIT
#include "node/stacks/host_walk.h"

#include <xxhash.h>

#include "base/reader.h"
#include "base/text.h"
#include "bpf/steps.h"
#include "node/stacks/call_site.h"

#define MOVING_TRIES 16
/* At a larger frame, the stack is marked incomplete. */
#define GENERATED_FRAME_BYTES_MAX (256 << 10)

struct host_walker {
	struct target *target;
	const struct stack_copy *copy;
	struct page_copies *pages; /* or NULL */
	bool read_live;
	struct memory_cache cache;
};

static bool copy_line(struct host_walker *walker, uint64_t address, void *ret)
{
	const struct stack_copy *copy = walker->copy;
	uint64_t from = address > copy->start ? address : copy->start;

	/* A copy may start and end within a line. Nothing beyond it is part of the stack. */
	if (from - address < MEMORY_LINE_SIZE && from - copy->start < copy->size) {
		struct reader bytes = READER_INIT(copy->bytes, copy->size);
		size_t size = MEMORY_LINE_SIZE - (from - address);

		reader_seek(&bytes, from - copy->start);
		size = size < reader_left(&bytes) ? size : reader_left(&bytes);
		memset(ret, 0, MEMORY_LINE_SIZE);
		memcpy((char *)ret + (from - address), reader_take(&bytes, size), size);
		return true;
	}
	if (walker->pages && page_copies_read(walker->pages, address, ret))
		return true;
	if (copy->is_only_source)
		return false;
	walker->read_live = true;
	return target_read(walker->target, address, MEMORY_LINE_SIZE, ret) == 0;
}

/* Return: true if the step that ended with @stop is to be taken again. */
static bool fetch_wanted(struct host_walker *walker, enum walk_stop stop)
{
	struct memory_cache *cache = &walker->cache;

	if (stop == WALK_WANTS_MEMORY)
		memory_filled(cache, copy_line(walker, cache->wanted, memory_room(cache)));
	return stop == WALK_WANTS_MEMORY;
}

static void walker_init(struct host_walker *walker, struct code_regions *regions,
			const struct stack_copy *copy)
{
	static const struct stack_copy none;

	walker->target = regions->target;
	walker->copy = copy ?: &none;
	walker->pages = NULL;
	walker->read_live = false;
	walker->cache.fills = 0;
	memory_clear(&walker->cache);
}

static enum walk_stop explain_no_code(struct code_regions *regions,
				      const struct native_cursor *cursor)
{
	const struct region *region = code_regions_find(regions, cursor->values[REG_PC]);

	return region && text_equal(region->mapping.path, "[uprobes]") ? WALK_PROBED : WALK_CORRUPT;
}

/*
 * Code with no table may keep no frame pointer either. The register is then some outer function's,
 * and following it would skip frames unnoticed. That function was not called as code with no table.
 */
static bool called_code_with_no_table(struct code_regions *regions,
				      const struct native_cursor *caller)
{
	struct unwind_rule rule;
	uint64_t callee;

	if (!call_site_read(regions->target, caller->values[REG_PC], &callee))
		return false;

	const struct region *region = callee ? code_regions_find(regions, callee) : NULL;

	return !callee || (region && code_regions_rule(region, callee, &rule) == WALK_GOING &&
			   rule.flags & RULE_FRAME_POINTER);
}

/* Frames start aligned, and clang makes room for an odd word with a push that is not counted. */
static uint64_t frame_pointer_above(uint64_t sp, const struct extent *frame)
{
	return (sp + frame->size + 15) & ~15ULL;
}

static uint64_t read_word(struct host_walker *walker, uint64_t address)
{
	uint64_t word;

	do {
		walker->cache.stop = WALK_GOING;
		word = memory_word(&walker->cache, address);
	} while (fetch_wanted(walker, walker->cache.stop));
	return word;
}

/* Whether @pc may be a return address, lying just below @sp, into the function that set @fp. */
static bool may_own_frame_pointer(struct code_regions *regions, uint64_t pc, uint64_t sp,
				  uint64_t fp)
{
	uint64_t address = (pc & CODE_ADDRESS_MASK) - 1;
	const struct region *region =
		code_regions_listed(regions, address) ? code_regions_find(regions, address) : NULL;
	struct unwind_rule rule;
	struct extent frame;

	if (!region || !call_site_read(regions->target, address + 1, &(uint64_t){ 0 }))
		return false;
	if (code_regions_rule(region, address, &rule) || rule.flags & RULE_UNSUPPORTED)
		return true;
#ifdef CPU_X86
	if (rule.base != REG_FP)
		return false;
#endif
	/* Arguments on the stack can make a frame larger than its prologue says, never smaller. */
	return !region->loaded.module ||
	       module_measure_frame(region->loaded.module, address - region->loaded.bias, &frame) ||
	       frame_pointer_above(sp, &frame) <= fp;
}

/*
 * If that outer function was called through a pointer, its call says nothing. But a return address
 * into it then lies between @callee's stack pointer and @fp, or is still in the link register. The
 * remains of an earlier call can look the same, which only makes the walk stop early.
 */
static bool may_hide_a_frame(struct host_walker *walker, struct code_regions *regions,
			     const struct native_cursor *callee, const struct native_cursor *caller)
{
	uint64_t sp = callee->values[REG_SP], fp = caller->values[REG_SP] - FRAME_RECORD_SIZE;
	uint64_t link = callee->values[REG_RETURN] & CODE_ADDRESS_MASK;

	if (fp > sp + GENERATED_FRAME_BYTES_MAX)
		return true;
	if (REG_RETURN != REG_PC && !callee->after_call && link != caller->values[REG_PC] &&
	    may_own_frame_pointer(regions, link, sp, fp))
		return true;
	for (uint64_t end = fp; end > sp; end -= sizeof(end)) {
		uint64_t word = read_word(walker, end - sizeof(end));

		if (walker->cache.stop || may_own_frame_pointer(regions, word, end, fp))
			return true;
	}
	return false;
}

/*
 * In an epilogue, gcc's tables still point at registers that have been popped. A perf sample has no
 * copy of what lies below the stack pointer, but then the registers themselves are right.
 */
static void ignore_popped(const struct native_cursor *cursor, struct unwind_rule *rule)
{
	for (int i = 0; rule->base == REG_SP && !rule->flags && i < REG_COUNT; i++)
		if (!cursor->after_call && (int64_t)rule->base_offset + rule->offsets[i] < 0)
			rule->saved &= ~REG_BIT(i);
}

static enum walk_stop walk_native(struct host_walker *walker, struct code_regions *regions,
				  struct native_cursor *cursor, struct trace *trace)
{
	enum walk_stop stop = WALK_GOING;

	while (stop == WALK_GOING) {
		uint64_t address = native_address(cursor), sp = cursor->values[REG_SP];
		const struct region *region = code_regions_find(regions, address);
		struct unwind_rule rule;

		if (!region)
			return explain_no_code(regions, cursor);
		if (trace->native_count == TRACE_NATIVE_FRAMES)
			return WALK_TOO_DEEP;
		trace->native[trace->native_count++] = (struct native_frame){ address, sp };
		if (code_regions_rule(region, address, &rule))
			return WALK_NO_FILE;
		/* makecontext() plants a return address, beside a frame pointer that is stale. */
		if (rule.flags & RULE_FRAME_POINTER && cursor->after_call &&
		    region->loaded.module &&
		    !call_site_read(regions->target, cursor->values[REG_PC], &(uint64_t){ 0 }))
			return WALK_NO_TABLE;
		if (sp == walker->copy->start)
			ignore_popped(cursor, &rule);

		const struct native_cursor callee = *cursor;

		do
			stop = native_step(&walker->cache, cursor, &rule);
		while (fetch_wanted(walker, stop));
		if (rule.flags & RULE_FRAME_POINTER && stop != WALK_NO_REGISTER &&
		    (stop || !called_code_with_no_table(regions, cursor) ||
		     may_hide_a_frame(walker, regions, &callee, cursor))) {
			cursor->values[REG_SP] = sp;
			return WALK_NO_TABLE;
		}
	}
	return stop;
}

static bool could_call(struct target *target, uint64_t end, uint64_t function)
{
	uint64_t callee;

	return call_site_read(target, end, &callee) && (!callee || callee == function);
}

/*
 * Go on from a last frame that wants the frame pointer, which /proc does not give. The function's
 * code tells where that should point. The frames are kept only if a call to the function is found
 * there and they lead to the root; a search of the stack would find the remains of earlier calls.
 */
static bool recover_frame_pointer(struct host_walker *walker, struct code_regions *regions,
				  struct native_cursor *cursor, struct trace *trace)
{
	const struct region *region = code_regions_find(regions, native_address(cursor));
	const struct loaded_module *loaded = &region->loaded;
	uint32_t count = trace->native_count;
	struct native_cursor derived = *cursor;
	struct extent frame;

	if (cursor->known & REG_BIT(REG_FP) || !loaded->module ||
	    module_measure_frame(loaded->module, native_address(cursor) - loaded->bias, &frame))
		return false;
	derived.values[REG_FP] = frame_pointer_above(cursor->values[REG_SP], &frame);
	derived.known |= REG_BIT(REG_FP);
	derived.in_memory &= ~REG_BIT(REG_FP);
	trace->native_count--;
	if (walk_native(walker, regions, &derived, trace) == WALK_ROOT &&
	    trace->native_count > count &&
	    could_call(walker->target, trace->native[count].address + 1,
		       frame.address + loaded->bias)) {
		*cursor = derived;
		return true;
	}
	trace->native_count = count;
	return false;
}

bool host_walk_native(struct code_regions *regions, const struct native_cursor *registers,
		      const struct stack_copy *copy, struct trace *trace)
{
	struct native_cursor cursor = *registers;
	struct host_walker walker;

	walker_init(&walker, regions, copy);
	trace->native_count = 0;
	/* The kernel's own helpers in a process, such as io_uring's, never run in user space. */
	trace->native_stop = cursor.values[REG_PC] || cursor.values[REG_SP]
				     ? walk_native(&walker, regions, &cursor, trace)
				     : WALK_ROOT;
	if (trace->native_stop == WALK_NO_REGISTER &&
	    recover_frame_pointer(&walker, regions, &cursor, trace))
		trace->native_stop = WALK_ROOT;
	trace->native_end = cursor.values[REG_SP];
	return walker.read_live;
}

static bool walk_python(struct code_regions *regions, const struct python_cursor *cursor,
			struct page_copies *pages, struct trace *trace)
{
	struct python_cursor at = *cursor;
	struct host_walker walker;

	walker_init(&walker, regions, NULL);
	walker.pages = pages;

	enum walk_stop stop = WALK_GOING;

	while ((stop == WALK_GOING || fetch_wanted(&walker, stop)) &&
	       trace->python_count < TRACE_PYTHON_FRAMES) {
		if (!at.started) {
			stop = python_start(&walker.cache, &at);
			continue;
		}
		stop = python_step(&walker.cache, &at, &trace->python[trace->python_count]);
		trace->python_count += stop == WALK_GOING || stop == WALK_ROOT;
	}
	trace->python_stop = stop ?: WALK_TOO_DEEP;
	return walker.read_live;
}

void host_walk_python(struct code_regions *regions, const struct python_cursor *cursor,
		      struct trace *trace)
{
	walk_python(regions, cursor, NULL, trace);
}

bool host_walk_copied_python(struct code_regions *regions, const struct python_cursor *cursor,
			     struct page_copies *pages, struct trace *trace)
{
	trace->python_count = 0;
	return !walk_python(regions, cursor, pages, trace);
}

/* The innermost frame's instruction is left out, since it never rests. */
static uint64_t hash_chain(const struct trace *trace)
{
	if (!trace->python_count)
		return 0;
	return XXH3_64bits_withSeed(trace->python + 1,
				    (trace->python_count - 1) * sizeof(*trace->python),
				    trace->python->code ^ trace->python->address);
}

void host_walk_moving_python(struct code_regions *regions, const struct python_cursor *cursor,
			     struct trace *trace)
{
	uint64_t previous = 1; /* not the hash of no frames */

	for (int tries = 0; tries < MOVING_TRIES; tries++) {
		trace->python_count = 0;
		host_walk_python(regions, cursor, trace);

		uint64_t hash = hash_chain(trace);

		if (hash == previous && trace->python_stop != WALK_FAULT)
			return;
		previous = hash;
	}
	trace->python_stop = WALK_GOING;
}
