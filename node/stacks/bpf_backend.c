// SPDX-License-Identifier: MIT
#include "node/stacks/bpf_backend.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/index.h"
#include "node/evidence/bpf_load.h"
#include "node/stacks/bpf_record.h"
#include "node/stacks/kernel.h"
#include "node/stacks/perf.h"
#include "stacks.skel.h"

#define RESTING_TRIES 2 /* before a perf sample is tried too */
#define UNSAMPLED_TRIES 20
#define SAMPLE_POLL_NS (30 * NS_PER_US)
#define SAMPLE_POLLS 16
#define NAMES_BYTES_MAX (4 << 20)

struct bpf_backend {
	struct stacks_bpf *programs;
	struct stacks_bpf *late_programs; /* read_running, if @programs was loaded without it */
	pthread_t loader;
	bool has_loader;
	bool expects_running;
	bool is_loaded; /* or has failed to load, with @load_failure */
	int load_failure;
	struct unwind_record *record;
	struct index names; /* a frame for each address in the kernel */
	struct arena names_arena;
	int perf_ready_fd;
	int perf_failure;
};

/* Return: 0 with the record's status set, or a negative errno. */
static int run_iterator(struct bpf_backend *backend, uint32_t tid)
{
	union bpf_iter_link_info scope = { .task.tid = tid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &scope,
		    .iter_info_len = sizeof(scope));
	_cleanup_(closep) int link =
		bpf_link_create(bpf_program__fd(backend->programs->progs.read_resting), 0,
				BPF_TRACE_ITER, &options);
	_cleanup_(closep) int iterator = link < 0 ? link : bpf_iter_create(link);
	char nothing;

	backend->record->runs = 0;
	if (iterator < 0)
		return iterator;
	if (TEMP_FAILURE_RETRY(read(iterator, &nothing, sizeof(nothing))) < 0)
		return error_code(-errno);
	return backend->record->runs == 1 ? 0 : backend->record->runs ? -ENOTSUP : -ESRCH;
}

static void *load(void *argument)
{
	struct bpf_backend *backend = argument;

	backend->programs = stacks_bpf__open();
	if (!backend->programs ||
	    bpf_program__set_autoload(backend->programs->progs.read_running,
				      backend->expects_running) ||
	    stacks_bpf__load(backend->programs))
		backend->load_failure = error_code(-errno);
	__atomic_store_n(&backend->is_loaded, true, __ATOMIC_RELEASE);
	return NULL;
}

struct bpf_backend *bpf_backend_create(bool expects_running)
{
	struct bpf_backend *backend = calloc(1, sizeof(*backend));

	if (!backend)
		return NULL;
	backend->names_arena = ARENA_INIT(NAMES_BYTES_MAX);
	backend->perf_ready_fd = -1;
	backend->expects_running = expects_running;
	bpf_load_prepare();
	backend->has_loader = pthread_create(&backend->loader, NULL, load, backend) == 0;
	if (!backend->has_loader)
		load(backend);
	return backend;
}

bool bpf_backend_is_loading(const struct bpf_backend *backend)
{
	return !__atomic_load_n(&backend->is_loaded, __ATOMIC_ACQUIRE);
}

static void join_loader(struct bpf_backend *backend)
{
	if (backend->has_loader)
		pthread_join(backend->loader, NULL);
	backend->has_loader = false;
}

int bpf_backend_start(struct bpf_backend *backend, struct error *err)
{
	if (!backend)
		return error_set(err, -ENOMEM, "cannot load the BPF unwinder");
	join_loader(backend);
	if (backend->load_failure)
		return bpf_load_explain(err, backend->load_failure, "unwinder");

	void *record = mmap(NULL, sizeof(*backend->record), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(backend->programs->maps.records), 0);

	if (record == MAP_FAILED)
		return bpf_load_explain(err, -errno, "unwinder");
	backend->record = record;
	/* A parser's child, which is another user's, must not see what later stacks hold. */
	if (madvise(record, sizeof(*backend->record), MADV_DONTFORK))
		return bpf_load_explain(err, -errno, "unwinder");

	int result = run_iterator(backend, gettid());

	return result ? bpf_load_explain(err, result, "unwinder") : 0;
}

void bpf_backend_destroy(struct bpf_backend *backend)
{
	if (!backend)
		return;
	join_loader(backend);
	if (backend->record)
		munmap(backend->record, sizeof(*backend->record));
	stacks_bpf__destroy(backend->late_programs);
	stacks_bpf__destroy(backend->programs);
	arena_deinit(&backend->names_arena);
	closep(&backend->perf_ready_fd);
	free(backend);
}

int bpf_backend_perf_failure(const struct bpf_backend *backend)
{
	return backend->perf_failure;
}

const char *bpf_backend_describe(const struct bpf_backend *backend, struct arena *arena)
{
	struct bpf_program *program = NULL;
	const char *text = "";

	while ((program = bpf_object__next_program(backend->programs->obj, program))) {
		struct bpf_prog_info facts = { 0 };

		if (!bpf_program__autoload(program))
			continue;
		bpf_obj_get_info_by_fd(bpf_program__fd(program), &facts, &(__u32){ sizeof(facts) });
		text = arena_printf(arena, "%s%s%s %u", text, *text ? ", " : "",
				    bpf_program__name(program), facts.verified_insns);
	}
	return text;
}

static struct frame name_kernel_address(struct bpf_backend *backend, uint64_t address,
					struct arena *arena)
{
	struct kernel_name question = { .address = address };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &question, .ctx_size_in = sizeof(question));
	struct frame *known =
		index_item(&backend->names, &backend->names_arena, address, sizeof(*known));

	if (known && known->function)
		return *known;
	bpf_prog_test_run_opts(bpf_program__fd(backend->programs->progs.name_address), &run);

	/* An address with no symbol is printed as a number, which is not for every user to see. */
	const char *text = strchr(question.text, '+') ? question.text : "";

	if (!known)
		return kernel_frame_from(text, arena);
	*known = kernel_frame_from(text, &backend->names_arena);
	return *known;
}

/* As bpf_record_finish(), with the kernel's frames too. */
static bool finish(struct bpf_backend *backend, const struct trace_order *order, bool was_running,
		   struct trace *trace)
{
	const struct unwind_record *record = backend->record;
	bool read_live = bpf_record_finish(record, bpf_map__fd(backend->programs->maps.rules),
					   order->regions, was_running, trace);

	for_each_item(address, record->kernel_frames, record->kernel_count)
		trace->kernel[trace->kernel_count++] =
			name_kernel_address(backend, *address, order->arena);
	return read_live;
}

static int read_resting(struct bpf_backend *backend, const struct trace_order *order,
			struct trace *trace)
{
	const struct unwind_record *record = backend->record;
	int result = run_iterator(backend, order->thread->tid);
	uint64_t switches = record->switches;

	if (result || record->status != RECORD_DONE)
		return result ?: -EAGAIN;
	if (!finish(backend, order, false, trace))
		return 0;
	result = run_iterator(backend, order->thread->tid);
	return result
		       ?: record->status == RECORD_DONE && record->switches == switches ? 0
											: -EAGAIN;
}

static bool is_done(const struct unwind_record *record)
{
	return __atomic_load_n(&record->status, __ATOMIC_ACQUIRE) == RECORD_DONE;
}

/* Return: the descriptor of read_running, or a negative errno. It is loaded at most once. */
static int load_running(struct bpf_backend *backend)
{
	const struct stacks_bpf *first = backend->programs;

	if (bpf_program__autoload(first->progs.read_running))
		return bpf_program__fd(first->progs.read_running);
	if (backend->late_programs)
		return bpf_program__fd(backend->late_programs->progs.read_running);

	struct stacks_bpf *late = backend->late_programs = stacks_bpf__open();

	if (!late)
		return error_code(-errno);
	return bpf_program__set_autoload(late->progs.read_resting, false) ?:
	       bpf_program__set_autoload(late->progs.name_address, false) ?:
	       bpf_map__reuse_fd(late->maps.records, bpf_map__fd(first->maps.records)) ?:
	       bpf_map__reuse_fd(late->maps.rules, bpf_map__fd(first->maps.rules)) ?:
	       stacks_bpf__load(late) ?: bpf_program__fd(late->progs.read_running);
}

static bool sample_running(struct bpf_backend *backend, uint32_t tid)
{
	if (backend->perf_ready_fd < 0)
		backend->perf_ready_fd = perf_keep_ready();
	backend->record->status = RECORD_ASKED;

	int program = load_running(backend);
	int event = program < 0 ? program : perf_run_program(tid, program);

	backend->perf_failure = event < 0 && event != -ESRCH ? event : 0;
	for (int i = 0; i < SAMPLE_POLLS && !is_done(backend->record); i++)
		nanosleep(&(struct timespec){ .tv_nsec = SAMPLE_POLL_NS }, NULL);
	closep(&event); /* which waits for the program, if it is running */
	return is_done(backend->record);
}

int bpf_backend_read(struct bpf_backend *backend, const struct trace_order *order,
		     struct trace *ret)
{
	backend->record->space = order->regions->id;
	backend->record->python = order->python;
	for (int tries = 1;; tries++) {
		int result = read_resting(backend, order, ret);

		if (result != -EAGAIN)
			return result;
		if (tries < RESTING_TRIES)
			continue;
		if (sample_running(backend, order->thread->tid)) {
			finish(backend, order, true, ret);
			return 0;
		}
		if (clock_monotonic_ns() > order->deadline_ns ||
		    (backend->perf_failure && tries > UNSAMPLED_TRIES))
			break;
	}
	trace_clear(ret, UNWINDER_PROC);
	host_walk_moving_python(order->regions, &order->python, ret);
	return 0;
}
