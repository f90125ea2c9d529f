// SPDX-License-Identifier: MIT
#include "node/gpu/probes/tracer.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "base/clock.h"
#include "node/gpu/probes/attach.h"
#include "node/gpu/probes/call_stats.h"
#include "node/gpu/probes/callers.h"
#include "node/process/procfs.h"

#define DRAIN_INTERVAL_MS 20
#define STANDING_DRAIN_INTERVAL_MS 200
/* Events can come faster than they are read. A report may take longer, to have all up to it. */
#define DRAIN_LIMIT_NS (100 * NS_PER_MS)
#define REPORT_DRAIN_LIMIT_NS (2 * NS_PER_S)
#define EVENTS_PER_CLOCK_READING 256
#define RELIST_INTERVAL_NS (5 * NS_PER_S)
/* Removing probes is slow, so it waits until the other ranks have had their last visit too. */
#define LAST_READ_NS (500 * NS_PER_MS)
/* The calls of a job that moves explain nothing, and would only fill its history. */
#define STANDING_QUIET_NS NS_PER_S

struct traced_process {
	struct target *target;
	struct attachment attachment;
	struct caller_process caller;
	struct call_stats *stats;
	int64_t lease_end_ns;
	int64_t listed_ns;
	bool is_fully_wired;
	uint64_t unnamed_stacks;
};

struct tracer {
	struct gpu_request request;
	struct programs programs;
	struct module_cache *modules;
	struct callers *callers; /* or NULL */
	struct ring_buffer *events;
	struct traced_process *subjects[PROBED_PROCESSES_MAX];
	int64_t drain_end_ns;
	int64_t drain_bytes_left;
	uint32_t event_count;
};

static uint64_t find_stack(struct tracer *tracer, struct traced_process *subject, uint64_t key)
{
	uint64_t id = key && tracer->callers ? callers_find(tracer->callers, key) : 0;

	subject->unnamed_stacks += key && !id;
	return id;
}

/* The events are our own program's, so their sizes and indexes can be trusted. */
static void dispatch(struct tracer *tracer, const struct event_head *head)
{
	struct traced_process *subject = tracer->subjects[head->process];
	const struct kernels_event *batch = (const void *)head;
	const struct stack_event *stack = (const void *)head;
	const struct call_event *call = (const void *)head;

	if (head->kind == EVENT_STACK)
		callers_add(tracer->callers, subject ? &subject->caller : NULL, stack);
	else if (subject && head->kind == EVENT_CALL)
		call_stats_add_call(subject->stats, call, find_stack(tracer, subject, call->stack));
	else if (subject && head->kind == EVENT_CORRELATION)
		call_stats_add_launch(subject->stats, head->number,
				      find_stack(tracer, subject, stack->stack));
	else if (subject)
		for_each_item(kernel, &batch->kernels[0], head->number)
			call_stats_add_kernel(subject->stats, kernel);
}

static int take_event(void *context, void *bytes, size_t size)
{
	const struct event_head *head = bytes;
	struct tracer *tracer = context;

	dispatch(tracer, head);
	tracer->drain_bytes_left -= (int64_t)size;
	if (tracer->drain_bytes_left < 0)
		return -EINTR;
	if (head->kind != EVENT_STACK && ++tracer->event_count % EVENTS_PER_CLOCK_READING)
		return 0;
	return clock_monotonic_ns() > tracer->drain_end_ns ? -EINTR : 0;
}

static void take_events(struct tracer *tracer, int64_t limit_ns)
{
	tracer->drain_bytes_left = bpf_map__max_entries(tracer->programs.bpf->maps.events);
	tracer->drain_end_ns = clock_monotonic_ns() + limit_ns;
	ring_buffer__consume(tracer->events);
}

/* A call that was left without a return has had its place on the stack given up, or used again. */
static bool is_on_stack(struct target *target, uint32_t tid, const struct open_call *open)
{
	struct procfs_syscall blocked;
	uint64_t top_of_stack;

	if (!procfs_read_syscall(target->proc_fd, tid, &blocked) &&
	    blocked.sp > open->stack_pointer)
		return false;
	return target_read(target, open->stack_pointer, sizeof(top_of_stack), &top_of_stack) ||
	       top_of_stack == open->top_of_stack;
}

/* Return: false if its thread has gone. */
static bool visit_open_call(struct tracer *tracer, struct traced_process *subject,
			    const struct open_call *open, uint32_t inner_tid)
{
	uint32_t tid = target_outer_tid(subject->target, inner_tid);
	bool has_thread = procfs_has_thread(subject->target->proc_fd, tid);
	const struct call_event *call = &open->event;

	if (!call->start_ns || call->end_ns)
		return has_thread;
	if (!has_thread)
		call_stats_add_call(subject->stats, call, find_stack(tracer, subject, call->stack));
	else if (is_on_stack(subject->target, tid, open))
		call_stats_add_open_call(subject->stats, call,
					 find_stack(tracer, subject, call->stack));
	return has_thread;
}

/* Note the open calls of the process @index, and drop the entries of threads that have gone. */
static void visit_open_calls(struct tracer *tracer, uint16_t index, bool is_alive)
{
	int map = bpf_map__fd(tracer->programs.bpf->maps.open_calls);
	struct traced_process *subject = tracer->subjects[index];
	struct thread_key key, next;
	bool has_next = !bpf_map_get_next_key(map, NULL, &next);

	for (int i = 0; has_next && i < PROBED_THREADS_MAX; i++) {
		struct open_call open;

		key = next;
		has_next = !bpf_map_get_next_key(map, &key, &next);
		if (key.process != index)
			continue;
		if (!is_alive || (!bpf_map_lookup_elem(map, &key, &open) &&
				  !visit_open_call(tracer, subject, &open, key.tid)))
			bpf_map_delete_elem(map, &key);
	}
}

static void subject_destroy(struct traced_process *subject)
{
	uprobes_deinit(&subject->attachment.uprobes);
	code_regions_deinit(&subject->caller.regions);
	call_stats_destroy(subject->stats);
	target_destroy(subject->target);
	free(subject);
}
DEFINE_CLEANUP(struct traced_process, subject_destroy)

/* Its place goes to another process, which must get none of its events. */
static void drop_subject(struct tracer *tracer, uint16_t index)
{
	uprobes_deinit(&tracer->subjects[index]->attachment.uprobes);
	visit_open_calls(tracer, index, false);
	subject_destroy(take_ptr(tracer->subjects[index]));
	take_events(tracer, REPORT_DRAIN_LIMIT_NS);
}

int tracer_create(const struct gpu_request *request, struct error *err, struct tracer **ret)
{
	_cleanup_(tracer_destroyp) struct tracer *tracer = calloc(1, sizeof(*tracer));

	if (!tracer)
		return error_set(err, -ENOMEM, "cannot start the probes");
	tracer->request = *request;

	int result = programs_init(&tracer->programs, request, err)
			     ?: module_cache_create(err, &tracer->modules);

	if (result)
		return result;
	tracer->events = ring_buffer__new(bpf_map__fd(tracer->programs.bpf->maps.events),
					  take_event, tracer, NULL);
	if (!tracer->events ||
	    (request->with_stacks &&
	     callers_create(&tracer->programs, tracer->modules, &tracer->callers)))
		return error_set(err, -ENOMEM, "cannot start the probes");
	*ret = take_ptr(tracer);
	return 0;
}

void tracer_destroy(struct tracer *tracer)
{
	if (!tracer)
		return;
	for_each_item(subject, &tracer->subjects[0], PROBED_PROCESSES_MAX)
		subject_destroyp(subject);
	ring_buffer__free(tracer->events);
	callers_destroy(tracer->callers);
	module_cache_destroy(tracer->modules);
	programs_deinit(&tracer->programs);
	free(tracer);
}

int tracer_wait_fd(const struct tracer *tracer)
{
	return ring_buffer__epoll_fd(tracer->events);
}

int tracer_drain_interval_ms(const struct tracer *tracer)
{
	return tracer->request.stays ? STANDING_DRAIN_INTERVAL_MS : DRAIN_INTERVAL_MS;
}

const struct dictionary *tracer_dictionary(const struct tracer *tracer)
{
	return tracer->callers ? callers_dictionary(tracer->callers) : NULL;
}

uint32_t tracer_drain(struct tracer *tracer)
{
	int64_t now_ns = clock_monotonic_ns();
	uint32_t left = 0;

	take_events(tracer, DRAIN_LIMIT_NS);
	for (uint16_t i = 0; i < PROBED_PROCESSES_MAX; i++) {
		if (tracer->subjects[i] && now_ns > tracer->subjects[i]->lease_end_ns)
			drop_subject(tracer, i);
		left += tracer->subjects[i] != NULL;
	}
	return left;
}

static int admit(struct tracer *tracer, const struct tracer_visit *visit, uint16_t index,
		 struct error *err)
{
	_cleanup_(subject_destroyp) struct traced_process *subject = calloc(1, sizeof(*subject));

	if (!subject)
		return error_set(err, -ENOMEM, "cannot probe a process");

	int result = target_create(visit->pid, visit->start_ticks, err, &subject->target);

	if (result)
		return result;
	if (call_stats_create(subject->target, &tracer->request, &subject->stats))
		return error_set(err, -ENOMEM, "cannot probe a process");
	tracer->programs.processes[index] = (struct probed_process){ 0 };
	subject->caller = (struct caller_process){ .target = subject->target, .index = index };
	subject->attachment = (struct attachment){ .programs = &tracer->programs,
						   .modules = tracer->modules,
						   .target = subject->target,
						   .index = index,
						   .skips_returns = tracer->request.stays };
	tracer->subjects[index] = take_ptr(subject);
	return index;
}

/* Return: the index of the process, or a negative errno. */
static int find_subject(struct tracer *tracer, const struct tracer_visit *visit, struct error *err)
{
	int vacant = -1;

	for (int i = PROBED_PROCESSES_MAX; i-- > 0;) {
		const struct traced_process *subject = tracer->subjects[i];

		if (!subject)
			vacant = i;
		else if (subject->target->pid == visit->pid &&
			 (!visit->start_ticks ||
			  subject->target->start_ticks == visit->start_ticks))
			return i;
	}
	if (visit->only_reads)
		return -ESRCH;
	if (vacant < 0)
		return error_say(err, -E2BIG, "a host has more than %d processes to probe",
				 PROBED_PROCESSES_MAX);
	return admit(tracer, visit, vacant, err);
}

/* Return: true if it had no probes before. */
static bool keep_wired(struct tracer *tracer, struct traced_process *subject,
		       const struct tracer_visit *visit)
{
	bool is_new = !subject->listed_ns;
	bool looks_again =
		!subject->is_fully_wired &&
		(is_new || clock_monotonic_ns() - subject->listed_ns > RELIST_INTERVAL_NS);

	if (looks_again) {
		subject->listed_ns = clock_monotonic_ns();
		target_refresh_mappings(subject->target);
	}
	module_cache_trim(tracer->modules);
	if (tracer->callers)
		callers_prepare(tracer->callers, &subject->caller, visit->tids, visit->tid_count);
	if (looks_again)
		subject->is_fully_wired =
			attach_extend(&subject->attachment, tracer->request.events);
	return is_new;
}

static void add_gap(struct sample *sample, struct arena *arena, const struct error *err)
{
	sample_add_gap(sample, arena, arena_printf(arena, "GPU calls: %s", err->message),
		       err->remedy);
}

static void give_trace(struct traced_process *subject, const struct gpu_trace *trace,
		       struct arena *arena, struct sample *sample)
{
	struct gpu_trace *kept = arena_new(arena, struct gpu_trace, 1);

	if (kept && codec_copy(&gpu_trace_codec, trace, arena, kept) == 0)
		sample->gpu_trace = kept;
	call_stats_next_period(subject->stats);
}

static void report(struct tracer *tracer, uint16_t index, struct arena *arena,
		   struct sample *sample)
{
	struct probed_process *shared = &tracer->programs.processes[index];
	struct traced_process *subject = tracer->subjects[index];
	struct gpu_trace trace;

	take_events(tracer, REPORT_DRAIN_LIMIT_NS);
	visit_open_calls(tracer, index, true);
	call_stats_report(subject->stats, &trace);
	trace.events = subject->attachment.events;
	trace.dropped_events += __atomic_exchange_n(&shared->dropped_events, 0, __ATOMIC_RELAXED);
	trace.dropped_stacks += __atomic_exchange_n(&shared->dropped_stacks, 0, __ATOMIC_RELAXED) +
				subject->unnamed_stacks;
	subject->unnamed_stacks = 0;
	give_trace(subject, &trace, arena, sample);
}

static void renew_lease(struct traced_process *subject, const struct gpu_request *request)
{
	subject->lease_end_ns =
		clock_monotonic_ns() + MIN(request->lease_ms, GPU_LEASE_MAX_MS) * NS_PER_MS;
}

/* Nobody has asked for these probes, so what they cannot see is no gap. */
static void visit_standing(struct tracer *tracer, const struct tracer_visit *visit,
			   struct arena *arena, struct sample *sample)
{
	int index = find_subject(tracer, visit, NULL);
	struct gpu_trace trace;

	if (index < 0)
		return;

	struct traced_process *subject = tracer->subjects[index];

	if (!visit->only_reads) {
		keep_wired(tracer, subject, visit);
		renew_lease(subject, &tracer->request);
	}
	take_events(tracer, DRAIN_LIMIT_NS);
	if (!call_stats_is_quiet(subject->stats, STANDING_QUIET_NS))
		return;
	call_stats_report(subject->stats, &trace);
	/* With no times, it is the same in each sample, and is sent once. */
	give_trace(subject,
		   &(struct gpu_trace){ .calls = trace.calls, .call_count = trace.call_count },
		   arena, sample);
}

void tracer_visit(struct tracer *tracer, const struct tracer_visit *visit, struct arena *arena,
		  struct sample *sample)
{
	if (tracer->request.stays) {
		visit_standing(tracer, visit, arena, sample);
		return;
	}

	struct error err = { 0 };
	int index = find_subject(tracer, visit, &err);

	if (index < 0) {
		add_gap(sample, arena, &err);
		return;
	}

	struct traced_process *subject = tracer->subjects[index];

	/* The time that attaching took must not count as time in which nothing happened. */
	if (keep_wired(tracer, subject, visit))
		call_stats_next_period(subject->stats);
	report(tracer, index, arena, sample);
	renew_lease(subject, &tracer->request);
	if (visit->is_last)
		subject->lease_end_ns = clock_monotonic_ns() + LAST_READ_NS;
	if (subject->attachment.failure.code)
		add_gap(sample, arena, &subject->attachment.failure);
}
