// SPDX-License-Identifier: MIT
/* An interpreter's memory: threads, frames, line tables, variables. The last byte picks a version.
 */
#include <sys/param.h>

#include "node/python/joins.h"
#include "node/python/thread_names.h"
#include "node/python/variables.h"
#include "node/stacks/host_walk.h"
#include "tests/fuzz/fuzz.h"

#define THREAD_COUNT 2
#define CALLS_MAX 256

static void read_thread(struct python_reader *reader, uint64_t state, struct thread *thread)
{
	static struct trace trace;
	struct python_cursor cursor = { .shape = python_shape_of(reader->runtime),
					.thread_state = state };
	struct python_call calls[CALLS_MAX];
	uint32_t count;

	trace_clear(&trace, 0);
	host_walk_python(&(struct space){ .target = reader->target }, &cursor, &trace);
	python_calls_from(reader, trace.python, MIN(trace.python_count, CALLS_MAX), calls, &count);
	for_each_item(call, calls, count) {
		fuzz_claim_plain(call->code->name);
		fuzz_claim_plain(call->code->file);
	}
	python_mark_join(reader, calls, count, thread);
	python_read_variables(reader, calls, count, reader->arena, thread->activity);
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
	struct target target = *fuzz_process(bytes, size);

	target.in_pid_namespace = false;
	python_reader_init(&reader, &target, &runtime, &arena);
	python_list_threads(&reader, &sample, states);
	for (size_t i = 0; i < THREAD_COUNT; i++) {
		if (states[i].state)
			read_thread(&reader, states[i].state, &threads[i]);
	}
	python_name_threads(&reader, states, &sample, &arena);
	python_reader_forget(&reader);
	python_line_at(layout->minor, bytes, size, 1, (int64_t)size);
	return 0;
}
