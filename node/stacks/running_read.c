// SPDX-License-Identifier: MIT
#include "node/stacks/running_read.h"

#include <sys/param.h>
#include <xxhash.h>

#include "base/clock.h"

#define SAMPLE_POLL_MS 1
#define COPY_TRIES 16 /* each learns of more pages */
#define OUTER_TRIES 3
#define OUTER_BYTES_MAX (8 << 20)	   /* a deeper stack is marked incomplete */
#define INNER_BYTES (PERF_STACK_BYTES / 2) /* so that the next sample may lie deeper by as much */

/* A call whose callers lie beyond a sample. They stay as they are for as long as it lasts. */
struct outer_stack {
	uint64_t slot; /* holds the call's return address, so every later call writes to it */
	uint64_t caller_sp;
	int watchpoint_fd;
	uint8_t *bytes; /* room for a sample, then the stack as it was before that sample */
	uint64_t start;
	size_t size;
};

static uint64_t hash_python_frames(const struct trace *trace)
{
	return XXH3_64bits(trace->python, trace->python_count * sizeof(*trace->python));
}

static void watch_word(struct running_read *read, const struct trace_order *order, uint64_t address)
{
	read->python_fds[read->python_fd_count++] = perf_watch_word(order->thread->tid, address);
}

/* The interpreter notes each instruction in the frame, and each call in the thread's state. */
static void watch_python(struct running_read *read, const struct trace_order *order,
			 const struct python_frame *innermost)
{
	const struct python_shape *shape = &order->python.shape;
	uint64_t state = order->python.thread_state, cframe = 0;

	watch_word(read, order, innermost->address + shape->frame_instruction);
	watch_word(read, order, state + (shape->thread_frame ?: shape->thread_cframe));
	if (shape->thread_frame)
		return;
	target_read(order->regions->target, state + shape->thread_cframe, sizeof(cframe), &cframe);
	watch_word(read, order, cframe + shape->cframe_frame);
}

static void unwatch_python(struct running_read *read)
{
	while (read->python_fd_count)
		closep(&read->python_fds[--read->python_fd_count]);
}

int running_read_init(struct running_read *read, const struct trace_order *order,
		      struct trace *room)
{
	trace_clear(room, UNWINDER_PROC);
	host_walk_python(order->regions, &order->python, room);
	read->python_hash = hash_python_frames(room);
	if (room->python_count)
		watch_python(read, order, room->python);
	return perf_shot_init(&read->shot, order->thread->tid, -1);
}

void running_read_deinit(struct running_read *read)
{
	perf_shot_deinit(&read->shot);
	unwatch_python(read);
}

bool running_read_is_late(const struct running_read *read, const struct trace_order *order)
{
	int64_t now_ns = clock_monotonic_ns();

	return now_ns > order->deadline_ns &&
	       (now_ns > order->preempted_deadline_ns || !perf_shot_awaits_turn(&read->shot));
}

static bool await_sample(struct running_read *read, const struct trace_order *order,
			 struct native_cursor *ret_registers, struct stack_copy *ret_sample)
{
	while (!perf_shot_take(&read->shot, SAMPLE_POLL_MS, ret_registers, ret_sample))
		if (running_read_is_late(read, order))
			return false;
	return true;
}

/*
 * For a thread that runs Python code: sample it until the kernel has copied all its frames too.
 * On success that sample takes the place of the one in @read, and of the other arguments.
 */
static void resample_with_pages(struct running_read *read, const struct trace_order *order,
				struct native_cursor *registers, struct stack_copy *sample,
				struct trace *trace)
{
	if (!order->pages || !page_copies_begin(order->pages))
		return;

	_cleanup_(freep) struct trace *copied = malloc(sizeof(*copied));

	if (!copied)
		return;
	trace_clear(copied, UNWINDER_PROC);
	host_walk_copied_python(order->regions, &order->python, order->pages, copied);
	for (int tries = 0; tries < COPY_TRIES; tries++) {
		_cleanup_(running_read_deinit) struct running_read again = RUNNING_READ_INIT;
		int program_fd = page_copies_ask(order->pages);
		struct native_cursor new_registers;
		struct stack_copy new_sample;

		if (program_fd < 0 || perf_shot_init(&again.shot, order->thread->tid, program_fd) ||
		    !await_sample(&again, order, &new_registers, &new_sample))
			return;
		if (!host_walk_copied_python(order->regions, &order->python, order->pages, copied))
			continue;
		perf_shot_deinit(&read->shot);
		read->shot = again.shot;
		again.shot = PERF_SHOT_INIT;
		*registers = new_registers;
		*sample = new_sample;
		*trace = *copied;
		return;
	}
}

/* Start @trace with the Python frames of the sample's instant, which may take another sample. */
static void read_python(struct running_read *read, const struct trace_order *order,
			struct native_cursor *registers, struct stack_copy *sample,
			struct trace *trace)
{
	trace_clear(trace, UNWINDER_PROC);
	host_walk_moving_python(order->regions, &order->python, trace);
	trace->is_torn = trace->python_count && hash_python_frames(trace) != read->python_hash;
	for_each_item(fd, read->python_fds, read->python_fd_count)
		trace->is_torn |= !perf_word_is_unwritten(*fd);
	unwatch_python(read); /* a CPU may have no more than four watchpoints */
	if (trace->is_torn)
		resample_with_pages(read, order, registers, sample, trace);
	trace_note_first_argument(trace, registers);
}

/* Where frame @index keeps its return address, or 0. It must not be the last frame. */
static uint64_t return_slot(struct code_regions *regions, const struct trace *trace, uint32_t index)
{
	uint64_t address = trace->native[index].address;
	const struct region *region = code_regions_find(regions, address);
	struct unwind_rule rule;

	if (!region || code_regions_rule(region, address, &rule) ||
	    rule.return_register >= REG_COUNT ||
	    !(rule.saved & ~rule.saved_at_base & REG_BIT(rule.return_register)))
		return 0;
	return trace->native[index + 1].sp + rule.offsets[rule.return_register];
}

/* Choose the call from @guess, a walk that began in @sample and went on in the live stack. */
static bool outer_stack_init(struct outer_stack *outer, const struct trace_order *order,
			     const struct stack_copy *sample, const struct trace *guess)
{
	uint64_t inner_end = sample->start + MIN(sample->size, INNER_BYTES);

	for (uint32_t i = 0; i + 1 < guess->native_count && outer->slot < inner_end; i++) {
		outer->caller_sp = guess->native[i + 1].sp;
		if (outer->caller_sp > inner_end)
			outer->slot = return_slot(order->regions, guess, i);
	}
	if (outer->slot < inner_end)
		return false;

	size_t wanted = MIN(guess->native_end - sample->start, OUTER_BYTES_MAX) + MEMORY_LINE_SIZE;

	outer->watchpoint_fd = perf_watch_word(order->thread->tid, outer->slot);
	outer->bytes = outer->watchpoint_fd < 0 ? NULL : calloc(1, INNER_BYTES + wanted);
	if (!outer->bytes)
		return false;

	ssize_t got = target_read_some(order->regions->target, sample->start, wanted,
				       outer->bytes + INNER_BYTES);

	outer->start = sample->start - INNER_BYTES;
	outer->size = INNER_BYTES + got;
	return got > 0;
}

static void outer_stack_deinit(struct outer_stack *outer)
{
	closep(&outer->watchpoint_fd);
	free(outer->bytes);
}

/* True if @sample alone shows the thread inside the call, and that call is older than the copy. */
static bool is_in_same_call(const struct outer_stack *outer, const struct trace_order *order,
			    const struct stack_copy *sample, const struct trace *trace)
{
	for (uint32_t i = 0; i + 1 < trace->native_count; i++)
		if (trace->native[i + 1].sp == outer->caller_sp)
			return trace->native[i].sp - sample->start <= sample->size &&
			       return_slot(order->regions, trace, i) == outer->slot &&
			       perf_word_is_unwritten(outer->watchpoint_fd);
	return false;
}

/* Take another sample, and join it to the callers that were copied before it. */
static bool read_joined(struct outer_stack *outer, const struct trace_order *order,
			struct trace *trace)
{
	_cleanup_(running_read_deinit) struct running_read read = RUNNING_READ_INIT;
	struct native_cursor registers;
	struct stack_copy sample;

	if (running_read_init(&read, order, trace) ||
	    !await_sample(&read, order, &registers, &sample))
		return false;
	read_python(&read, order, &registers, &sample, trace);

	uint64_t offset = sample.start - outer->start;

	if (offset >= outer->size)
		return false;

	struct stack_copy joined = { outer->bytes + offset, sample.start, outer->size - offset,
				     true };

	memcpy(outer->bytes + offset, sample.bytes, MIN(sample.size, joined.size));
	host_walk_native(order->regions, &registers, &joined, trace);
	return is_in_same_call(outer, order, &sample, trace);
}

/* Replace @trace, which has only what @sample holds, if the stack goes on beyond that. */
static void read_deep(const struct trace_order *order, const struct native_cursor *registers,
		      struct stack_copy sample, struct trace *trace)
{
	_cleanup_(freep) struct trace *whole = malloc(sizeof(*whole));

	sample.is_only_source = false;
	for (int tries = 0; whole && tries < OUTER_TRIES; tries++) {
		_cleanup_(outer_stack_deinit) struct outer_stack outer = { .watchpoint_fd = -1 };

		if (!host_walk_native(order->regions, registers, &sample, whole) ||
		    !outer_stack_init(&outer, order, &sample, whole))
			return;
		if (read_joined(&outer, order, whole)) {
			*trace = *whole;
			return;
		}
	}
}

bool running_read_take(struct running_read *read, const struct trace_order *order,
		       struct trace *ret)
{
	struct native_cursor registers;
	struct stack_copy sample;

	if (!perf_shot_take(&read->shot, SAMPLE_POLL_MS, &registers, &sample))
		return false;
	read_python(read, order, &registers, &sample, ret);
	host_walk_native(order->regions, &registers, &sample, ret);
	if (ret->native_stop != WALK_ROOT)
		read_deep(order, &registers, sample, ret);
	return true;
}
