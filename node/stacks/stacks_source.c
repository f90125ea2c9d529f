// SPDX-License-Identifier: MIT
#include "node/stacks/stacks_source.h"

#include <sys/param.h>

#include "base/clock.h"
#include "node/python/commands.h"
#include "node/python/coroutines.h"
#include "node/python/exceptions.h"
#include "node/python/gil.h"
#include "node/python/joins.h"
#include "node/python/step.h"
#include "node/python/thread_names.h"
#include "node/python/variables.h"
#include "node/stacks/bpf_backend.h"
#include "node/stacks/caller_hash.h"
#include "node/stacks/compose.h"
#include "node/stacks/proc_backend.h"
#include "node/stacks/ptrace_read.h"

#define SCRATCH_BYTES_MAX (256 << 20)
#define EARLY_THREADS_MAX 256
#define RUNNING_WAIT_NS (250 * NS_PER_MS)      /* for one thread to be caught */
#define ALL_RUNNING_WAIT_NS (1000 * NS_PER_MS) /* for all those of a process */
#define PREEMPTED_WAIT_NS (2000 * NS_PER_MS)   /* the same, while they wait for a CPU */

struct stacks {
	struct bpf_backend *bpf; /* loaded on first use */
	struct error bpf_failure;
	struct page_copies pages;
	struct python_reader python;
	struct trace trace;
	struct frame frames[STACK_FRAMES_MAX];
};

struct stacks_memo {
	struct code_regions regions;
	struct python_runtime python;
	bool has_python;
};

/* One sample of one process. */
struct stacks_reading {
	struct stacks *stacks;
	const struct evidence_context *context;
	struct code_regions *regions;
	struct python_reader *python; /* or NULL */
	struct bpf_backend *bpf;      /* or NULL */
	struct proc_backend proc;
	struct arena scratch;
	struct python_thread *python_threads; /* one for each thread, as are the drafts */
	struct stack_draft *drafts;
	const char *python_missing; /* why no stack has its Python frames, or NULL */
	bool missed_running;
	bool lacks_registers;
	int64_t began_ns;
};

static void deinit(void *state)
{
	bpf_backend_destroy(((struct stacks *)state)->bpf);
	page_copies_deinit(&((struct stacks *)state)->pages);
}

static void forget(void *state _unused_, void *memo)
{
	code_regions_deinit(&((struct stacks_memo *)memo)->regions);
	free(memo);
}

static void start_bpf(struct stacks *stacks)
{
	if (bpf_backend_start(stacks->bpf, &stacks->bpf_failure))
		bpf_backend_destroy(take_ptr(stacks->bpf));
}

/*
 * Loading BPF and reading symbols each take a third of a cold dump, so they overlap. These stacks
 * are thrown away: they only tell which addresses will be asked about.
 */
static void read_symbols_early(struct stacks_reading *reading)
{
	const struct sample *sample = reading->context->sample;
	struct stacks *stacks = reading->stacks;
	uint32_t count = MIN(sample->thread_count, EARLY_THREADS_MAX);
	struct stack_draft *drafts = arena_new(&reading->scratch, struct stack_draft, count);

	for (uint32_t i = 0; drafts && i < count && bpf_backend_is_loading(stacks->bpf); i++) {
		const struct trace_order order = { .regions = reading->regions,
						   .thread = &sample->threads[i],
						   .arena = &reading->scratch };

		if (order.thread->state == THREAD_SLEEPING &&
		    !proc_backend_read_resting(&order, &stacks->trace))
			draft_from_trace(&stacks->trace, reading->regions, NULL, &reading->scratch,
					 &drafts[i]);
	}
	for (uint32_t i = 0; drafts && i < count && bpf_backend_is_loading(stacks->bpf); i++)
		if (drafts[i].incomplete)
			draft_compose(&drafts[i], reading->regions, &(struct activity){ 0 },
				      &(struct stack){ .frames = stacks->frames });
}

static bool has_running_thread(const struct sample *sample)
{
	for_each_item(thread, sample->threads, sample->thread_count)
		if (thread->state == THREAD_RUNNING)
			return true;
	return false;
}

static int choose_backend(struct stacks_reading *reading, struct error *err)
{
	const struct error *failure = &reading->stacks->bpf_failure;
	enum backend backend = reading->context->backend;

	reading->bpf = backend == BACKEND_PROC ? NULL : reading->stacks->bpf;
	if (reading->bpf || backend == BACKEND_PROC)
		return 0;
	if (backend == BACKEND_BPF) {
		error_say(err, -ENOTSUP, "stacks: %s", failure->message);
		error_remedy(err, "%s; or pass --backend proc", failure->remedy);
		reading->context->sample->status = SAMPLE_FAILED;
		return -ENOTSUP;
	}
	evidence_add_gap(reading->context,
			 arena_printf(&reading->scratch,
				      "stacks were read through /proc, which sees less: %s",
				      failure->message),
			 failure->remedy);
	return 0;
}

/* BPF could read more, but what the user may not read stays unread whichever the backend. */
static int check_access(struct stacks_reading *reading, struct error *err)
{
	char byte;
	int result = target_read(reading->context->target, 0, 1, &byte);

	return result == -EPERM || result == -ESRCH
		       ? error_set(err, result, "cannot read the process's memory")
		       : 0;
}

static int find_python(struct stacks_reading *reading, struct stacks_memo *memo, struct error *err)
{
	const struct evidence_context *context = reading->context;
	struct error why = { 0 };

	if (!memo->has_python) {
		int result = code_regions_list(reading->regions);

		if (result)
			return error_set(err, result, "cannot list the process's mappings");
		result = python_find(context->modules, context->target, &why, &memo->python);
		memo->has_python = !result;
		if (result && result != -ENOENT) {
			evidence_add_gap(reading->context, why.message, why.remedy);
			reading->python_missing =
				arena_printf(&reading->scratch, "%s", why.message);
		}
	}
	if (!memo->has_python)
		return 0;
	reading->python = &reading->stacks->python;
	python_reader_init(reading->python, context->target, &memo->python, &reading->scratch);
	if (!python_list_threads(reading->python, context->sample, reading->python_threads)) {
		reading->python_missing =
			"Python frames: the interpreter's list of threads is damaged";
		evidence_add_gap(reading->context, reading->python_missing, NULL);
	}
	return 0;
}

/* What the thread's objects tell beyond its frames. */
static void read_objects(struct stacks_reading *reading, uint32_t index)
{
	const struct evidence_context *context = reading->context;
	const struct stack_draft *draft = &reading->drafts[index];
	const struct thread *thread = &context->sample->threads[index];
	const struct exception_reader exceptions = { context, reading->python, thread->activity };
	/* A forked worker has only copies of its rank's. */
	struct held_objects held =
		python_list_held(reading->python, draft->calls,
				 context->role == PROCESS_CHILD ? 0 : draft->call_count);

	python_read_commands(reading->python, draft->calls, draft->call_count, context->sample);
	python_read_step(reading->python, held, context->arena, thread->activity);
	python_read_variables(reading->python, draft->calls, draft->call_count, context->arena,
			      thread->activity);
	python_read_handled(&exceptions, reading->python_threads[index].state);
	if (index == 0)
		python_read_uncaught(&exceptions);
	if (thread->state == THREAD_SLEEPING)
		python_read_failures(&exceptions, held);
}

static int read_thread(struct stacks_reading *reading, uint32_t index)
{
	const struct evidence_context *context = reading->context;
	const struct python_thread *python = &reading->python_threads[index];
	struct thread *thread = &context->sample->threads[index];
	struct stack_draft *draft = &reading->drafts[index];
	struct trace *trace = &reading->stacks->trace;
	int64_t deadline_ns = clock_monotonic_ns() + RUNNING_WAIT_NS;
	struct trace_order order = {
		.regions = reading->regions,
		.thread = thread,
		.python = { .thread_state = python->state },
		.pages = context->backend == BACKEND_PROC ? NULL : &reading->stacks->pages,
		.arena = &reading->scratch,
		.deadline_ns = MIN(deadline_ns, reading->began_ns + ALL_RUNNING_WAIT_NS),
		.preempted_deadline_ns = reading->began_ns + PREEMPTED_WAIT_NS,
	};

	if (reading->python)
		order.python.shape = python_shape_of(reading->python->runtime);

	int result = reading->bpf ? bpf_backend_read(reading->bpf, &order, trace)
				  : proc_backend_read(&reading->proc, &order, trace);

	if (!result && context->may_ptrace &&
	    (trace->native_stop == WALK_GOING || trace->native_stop == WALK_NO_START))
		ptrace_read(&order, trace);
	result = result
			 ?: draft_from_trace(trace, reading->regions, reading->python,
					     &reading->scratch, draft);
	if (result)
		return result;
	thread->unwinder = trace->unwinder;
	reading->missed_running |= trace->native_stop == WALK_GOING;
	reading->lacks_registers |= trace->native_stop == WALK_NO_START;
	if (!reading->python && index == 0)
		thread->caller_digest = caller_hash_of(draft, reading->regions);
	if (!reading->python || !python->state) {
		if (reading->python_missing && !*draft->incomplete)
			draft->incomplete = reading->python_missing;
		return 0;
	}
	python_mark_gil(reading->python, python, trace->first_argument, thread);
	python_mark_join(reading->python, draft->calls, draft->call_count, thread);
	read_objects(reading, index);
	return 0;
}

static int read_threads(struct stacks_reading *reading, struct error *err)
{
	const struct sample *sample = reading->context->sample;

	/* Not for a Python thread, whose frames must be read in the same instant as its sample. */
	for (uint32_t i = 0; !reading->bpf && i < sample->thread_count; i++)
		if (sample->threads[i].state == THREAD_RUNNING && !reading->python_threads[i].state)
			proc_backend_expect(&reading->proc, sample->threads[i].tid);
	for (uint32_t i = 0; i < sample->thread_count; i++) {
		const struct thread *thread = &sample->threads[i];
		int result = thread->state == THREAD_ZOMBIE ||
					     evidence_is_recalled(reading->context, thread)
				     ? 0
				     : read_thread(reading, i);

		if (result && result != -ESRCH)
			return error_set(err, result, "cannot read the stacks of some threads");
	}
	return 0;
}

static void compose_stacks(struct stacks_reading *reading)
{
	const struct evidence_context *context = reading->context;
	struct coroutine_reader coroutines = { .context = context,
					       .python = reading->python,
					       .threads = reading->python_threads };

	for (uint32_t i = 0; i < context->sample->thread_count; i++) {
		struct thread *thread = &context->sample->threads[i];
		struct stack stack = { .frames = reading->stacks->frames };

		if (!reading->drafts[i].incomplete)
			continue;
		draft_compose(&reading->drafts[i], reading->regions, thread->activity, &stack);

		const struct stack *kept = dictionary_add_stack(context->dictionary, &stack);

		thread->activity->stack_id = kept ? kept->id : 0;
		if (!kept) {
			thread->activity->variable_count = 0;
			evidence_add_gap(reading->context,
					 "some stacks: there are too many different ones", NULL);
		}
		python_mark_gil_taker(reading->python, &reading->python_threads[i], &stack, thread);
		python_read_coroutines(&coroutines, i, &stack, reading->drafts[i].calls,
				       reading->drafts[i].call_count);
	}
}

static void note_missing_registers(struct stacks_reading *reading)
{
	int failure =
		reading->bpf ? bpf_backend_perf_failure(reading->bpf) : reading->proc.perf_failure;

	if (reading->lacks_registers)
		evidence_add_gap(reading->context,
				 "native frames: the kernel does not show where a thread is, as "
				 "under gVisor",
				 "pass --ptrace to stop each thread for a moment");
	if (reading->missed_running && failure && failure != -ESRCH)
		evidence_add_gap(
			reading->context,
			arena_printf(
				&reading->scratch,
				"native frames of running threads: cannot take a perf sample: %s",
				strerror(-failure)),
			"run as root, set the sysctl kernel.perf_event_paranoid to 2, or pass "
			"--ptrace to stop them for a moment");
}

static void reading_deinit(struct stacks_reading *reading)
{
	proc_backend_deinit(&reading->proc);
	arena_deinit(&reading->scratch);
}

static int gather(void *state, const struct evidence_context *context, struct error *err)
{
	struct stacks_memo *memo = *context->memo = *context->memo ?: calloc(1, sizeof(*memo));
	_cleanup_(reading_deinit) struct stacks_reading reading = {
		.stacks = state,
		.context = context,
		.scratch = ARENA_INIT(SCRATCH_BYTES_MAX),
	};
	uint32_t count = context->sample->thread_count;

	reading.python_threads = arena_new(&reading.scratch, struct python_thread, count);
	reading.drafts = arena_new(&reading.scratch, struct stack_draft, count);
	if (!memo || !reading.python_threads || !reading.drafts)
		return error_set(err, -ENOMEM, "cannot read stacks");

	struct stacks *stacks = state;
	bool loads = context->backend != BACKEND_PROC && !stacks->bpf && !stacks->bpf_failure.code;
	int result = check_access(&reading, err);

	if (result)
		return result;
	reading.regions = &memo->regions;
	if (code_regions_begin(reading.regions, context->target, context->modules))
		memo->has_python = false;
	result = find_python(&reading, memo, err);
	/* Not before: a parser that was forked meanwhile would keep the loader's memory. */
	if (loads)
		stacks->bpf = bpf_backend_create(has_running_thread(context->sample));
	if (loads && stacks->bpf && !result)
		read_symbols_early(&reading);
	if (loads)
		start_bpf(stacks);
	result = choose_backend(&reading, err) ?: result;
	if (result)
		return result;
	reading.began_ns = clock_monotonic_ns();
	result = read_threads(&reading, err);
	if (reading.python)
		python_name_threads(reading.python, reading.python_threads, context->sample,
				    context->arena);
	compose_stacks(&reading);
	note_missing_registers(&reading);
	return result;
}

static void check(void *state, struct arena *arena, struct check **checks, uint32_t *count)
{
	struct stacks *stacks = state;
	const struct error *failure = &stacks->bpf_failure;

	if (!stacks->bpf && !failure->code) {
		stacks->bpf = bpf_backend_create(true);
		start_bpf(stacks);
	}

	const struct bpf_backend *bpf = stacks->bpf;
	const char *detail =
		bpf ? arena_printf(arena, "works (instructions verified: %s)",
				   bpf_backend_describe(bpf, arena))
		    : arena_printf(arena, "%s, so stacks are read through /proc", failure->message);

	arena_push(arena, *checks, *count,
		   (struct check){ "BPF unwinder", detail,
				   arena_printf(arena, "%s", failure->remedy),
				   bpf ? CHECK_OK : CHECK_LIMITED });
}

const struct evidence_source stacks_source = {
	.name = "stacks",
	.may_block = true,
	.state_size = sizeof(struct stacks),
	.deinit = deinit,
	.gather = gather,
	.forget = forget,
	.check = check,
};
