// SPDX-License-Identifier: MIT
/*
 * A process's memory, as stacks: an interpreter's threads, frames, line tables, variables and
 * exceptions, in the version that the last byte picks; and native frames, by the C library's real
 * unwind tables.
 */
#include <sys/param.h>

#include "node/python/coroutines.h"
#include "node/python/exceptions.h"
#include "node/python/joins.h"
#include "node/python/step.h"
#include "node/python/thread_names.h"
#include "node/python/variables.h"
#include "node/stacks/compose.h"
#include "node/stacks/host_walk.h"
#include "tests/fuzz/fuzz.h"

#define THREAD_COUNT 2
#define CALLS_MAX 256
#define CODE_TAG                                                                        \
	0xc0de /* the top 16 bits of a word that stands for an address in the C library \
		*/
#define CODE_PLACES 1024

static struct code_regions *own_regions(void)
{
	static struct module_cache *modules;
	static struct code_regions regions;

	if (!modules) {
		fuzz_claim(!module_cache_create(NULL, &modules));
		code_regions_begin(&regions, fuzz_process((const uint8_t *)"", 0), modules);
		fuzz_claim(!code_regions_list(&regions));
	}
	return &regions;
}

/* Make the input the process's memory. The library lies elsewhere in each run, so words name it. */
static void load(struct code_regions *regions, const uint8_t *bytes, size_t size,
		 struct native_cursor *ret)
{
	uint64_t words[FUZZ_MEMORY_BYTES / sizeof(uint64_t)] = { 0 };
	const struct mappings *mappings;

	fuzz_claim(!target_mappings(regions->target, &mappings));

	const struct mapping *code = mappings_find_code(mappings, "libc.so");

	fuzz_claim(code);
	size = MIN(size, sizeof(words));
	memcpy(words, bytes, size);
	for_each_item(word, &words[0], size / sizeof(*words)) {
		if (*word >> 48 == CODE_TAG)
			*word = code->start +
				*word % CODE_PLACES * ((code->end - code->start) / CODE_PLACES);
	}
	fuzz_process((const uint8_t *)words, size);

	/* The last whole words are the program counter, the frame pointer and the stack pointer. */
	const uint64_t *last = words + MAX(size / sizeof(*words), 3) - 3;

	*ret = (struct native_cursor){
		.values = { [REG_PC] = last[0], [REG_FP] = last[1], [REG_SP] = last[2] },
		.known = last[1] ? REGS_ALL : REG_BIT(REG_PC) | REG_BIT(REG_SP),
	};
}

static void read_exceptions(struct python_reader *reader, uint64_t state,
			    const struct stack_draft *draft, struct activity *activity)
{
	_cleanup_(dictionary_deinit) struct dictionary stacks = DICTIONARY_INIT(FUZZ_ARENA_BYTES);
	struct evidence_context context = { .arena = reader->arena, .dictionary = &stacks };
	const struct exception_reader exceptions = { &context, reader, activity };
	struct held_objects held = python_list_held(reader, draft->calls, draft->call_count);

	python_read_step(reader, held, reader->arena, activity);
	python_read_handled(&exceptions, state);
	python_read_uncaught(&exceptions);
	python_read_failures(&exceptions, held);
	fuzz_claim(activity->exception_count <= ACTIVITY_EXCEPTIONS_MAX);
	for_each_item(exception, activity->exceptions, activity->exception_count) {
		fuzz_claim_plain(exception->type);
		fuzz_claim_plain(exception->message);
		fuzz_claim_plain(exception->task_name);
		fuzz_claim(!exception->stack_id || dictionary_stack(&stacks, exception->stack_id));
	}
}

static void read_thread(struct code_regions *regions, struct python_reader *reader, uint64_t state,
			const struct native_cursor *registers, struct thread *thread)
{
	static struct frame frames[STACK_FRAMES_MAX];
	static struct trace trace;
	struct python_cursor cursor = { .shape = python_shape_of(reader->runtime),
					.thread_state = state };
	struct stack stack = { .frames = frames };
	struct stack_draft draft;

	trace_clear(&trace, 0);
	host_walk_python(regions, &cursor, &trace);
	host_walk_native(regions, registers, NULL, &trace);
	trace.python_count = MIN(trace.python_count, CALLS_MAX);
	trace.native_count = MIN(trace.native_count, CALLS_MAX);
	if (draft_from_trace(&trace, regions, reader, reader->arena, &draft))
		return;
	python_mark_join(reader, draft.calls, draft.call_count, thread);
	python_read_variables(reader, draft.calls, draft.call_count, reader->arena,
			      thread->activity);
	draft_compose(&draft, regions, thread->activity, &stack);
	for_each_item(frame, stack.frames, stack.frame_count) {
		fuzz_claim_plain(frame->function);
		fuzz_claim_plain(frame->file);
	}
	for_each_item(variable, thread->activity->variables, thread->activity->variable_count)
		fuzz_claim(variable->frame < stack.frame_count);
	read_exceptions(reader, state, &draft, thread->activity);
}

/* As if the first thread were idle in uvloop, whatever its frames are. */
static void read_coroutines(struct python_reader *reader, const struct python_thread *states,
			    struct sample *sample)
{
	_cleanup_(dictionary_deinit) struct dictionary stacks = DICTIONARY_INIT(FUZZ_ARENA_BYTES);
	struct evidence_context context = { .sample = sample,
					    .arena = reader->arena,
					    .dictionary = &stacks };
	struct coroutine_reader coroutines = { .context = &context,
					       .python = reader,
					       .threads = states };
	struct stack idle = { .frames = &(struct frame){ .module = "/uvloop/loop.so" },
			      .frame_count = 1 };
	const struct activity *activity = sample->threads->activity;

	sample->threads->state = THREAD_SLEEPING;
	python_read_coroutines(&coroutines, 0, &idle, NULL, 0);
	fuzz_claim(activity->coroutine_count <= ACTIVITY_COROUTINES_MAX);
	for_each_item(coroutine, activity->coroutines, activity->coroutine_count) {
		fuzz_claim_plain(coroutine->task_name);
		fuzz_claim(dictionary_stack(&stacks, coroutine->stack_id));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(arena_deinit) struct arena arena = ARENA_INIT(FUZZ_ARENA_BYTES);
	static struct python_reader reader;
	const struct python_layout *layout =
		&python_layouts[(size ? bytes[size - 1] : 0) % python_layout_count];
	struct python_runtime runtime = { .offsets = layout->offsets,
					  .minor = layout->minor,
					  .address = FUZZ_MEMORY_START,
					  .code_type = 1,
					  .text_type = 2,
					  .long_type = 3,
					  .float_type = 4,
					  .cell_type = 5 };
	struct activity activities[THREAD_COUNT] = { { .wait.kind = WAIT_FUTEX } };
	struct thread threads[THREAD_COUNT] = { { &activities[0], .tid = 1 },
						{ &activities[1], .tid = 2 } };
	struct sample sample = { .threads = threads, .thread_count = THREAD_COUNT };
	struct python_thread states[THREAD_COUNT] = { 0 };
	struct code_regions *regions = own_regions();
	struct native_cursor registers;

	load(regions, bytes, size, &registers);
	regions->target->in_pid_namespace = false;
	python_reader_init(&reader, regions->target, &runtime, &arena);
	python_list_threads(&reader, &sample, states);
	for (size_t i = 0; i < THREAD_COUNT; i++) {
		if (states[i].state || !i)
			read_thread(regions, &reader, states[i].state, &registers, &threads[i]);
	}
	python_name_threads(&reader, states, &sample, &arena);
	read_coroutines(&reader, states, &sample);
	python_line_at(layout->minor, bytes, size, 1, (int64_t)size);
	return 0;
}
