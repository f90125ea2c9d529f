// SPDX-License-Identifier: MIT
#include "node/gpu/probes/call_stats.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"

#define PERIOD_BYTES_MAX (32 << 20)
#define NAMES_BYTES_MAX (64 << 20)
/* The last tallies are kept for whatever is left, by name alone. */
#define DETAILED_TALLIES_MAX (GPU_TALLIES_MAX - 256)

struct kept_call {
	struct call_event event;
	uint64_t stack_id;
	uint64_t sequence;
};

struct call_ring {
	struct kept_call calls[GPU_RING_CALLS];
	uint64_t count; /* ever */
};

struct launch_stack {
	uint32_t correlation;
	uint64_t stack_id;
};

struct name {
	const char *text;
	uint64_t hash;
};

/* What one report covers. */
struct period {
	struct arena arena;
	struct index keys;
	struct gpu_trace trace;
};

struct call_stats {
	struct target *target;
	struct gpu_request request;
	int64_t wall_offset_ns; /* from the monotonic clock */
	int64_t called_ns;	/* monotonic */
	struct period period;
	struct call_ring rings[2]; /* the driver's, and NCCL's, which launches must not flush out */
	struct launch_stack *launches;

	struct arena names_arena;
	struct index name_addresses;
	struct name *names;
	uint32_t name_count;
};

/* One call or kernel, for the tallies. */
struct tally_entry {
	const struct function *function; /* NULL for a kernel */
	struct name name;
	struct shape shape;
	uint64_t stack_id;
	struct gpu_span span;
	bool is_timed;
};

void call_stats_next_period(struct call_stats *stats)
{
	int64_t from_ns = stats->period.trace.to_ns ?: clock_monotonic_ns() + stats->wall_offset_ns;

	arena_deinit(&stats->period.arena);
	stats->period =
		(struct period){ .arena = ARENA_INIT(PERIOD_BYTES_MAX), .trace.from_ns = from_ns };
}

int call_stats_create(struct target *target, const struct gpu_request *request,
		      struct call_stats **ret)
{
	struct call_stats *stats = *ret = calloc(1, sizeof(*stats));

	if (!stats)
		return -ENOMEM;
	stats->target = target;
	stats->request = *request;
	stats->wall_offset_ns = clock_wall_ns() - clock_monotonic_ns();
	stats->names_arena = ARENA_INIT(NAMES_BYTES_MAX);
	call_stats_next_period(stats);
	return 0;
}

void call_stats_destroy(struct call_stats *stats)
{
	if (!stats)
		return;
	call_stats_next_period(stats);
	arena_deinit(&stats->names_arena);
	free(stats->launches);
	free(stats);
}

static uint32_t add_tally(struct period *period, uint64_t key, const struct tally_entry *entry,
			  bool is_detailed)
{
	struct gpu_trace *trace = &period->trace;
	struct arena *arena = &period->arena;

	if (trace->tally_count == GPU_TALLIES_MAX)
		return INDEX_NONE;

	struct gpu_tally tally = {
		.name = entry->name.text,
		.details =
			is_detailed ? function_describe(entry->function, &entry->shape, arena) : "",
		.stack_id = is_detailed ? entry->stack_id : 0,
		.buckets = arena_new(arena, uint32_t, GPU_BUCKETS),
		.event = entry->function ? entry->function->event : GPU_EVENT_KERNEL,
	};

	if (arena->failed || !arena_push(arena, trace->tallies, trace->tally_count, tally))
		return INDEX_NONE;
	return index_add(&period->keys, arena, key);
}

static uint32_t find_tally(struct period *period, const struct tally_entry *entry)
{
	uint64_t key = XXH3_64bits_withSeed(&entry->shape, sizeof(entry->shape),
					    entry->name.hash ^ entry->stack_id);
	uint32_t number = index_find(&period->keys, key);

	if (number != INDEX_NONE)
		return number;
	if (period->trace.tally_count < DETAILED_TALLIES_MAX)
		return add_tally(period, key, entry, true);
	period->trace.dropped_stacks += entry->stack_id != 0;
	number = index_find(&period->keys, entry->name.hash);
	return number != INDEX_NONE ? number : add_tally(period, entry->name.hash, entry, false);
}

static void add_entry(struct call_stats *stats, struct tally_entry *entry)
{
	struct gpu_trace *trace = &stats->period.trace;
	uint64_t duration_ns = entry->span.duration_ns;

	entry->span.tally = find_tally(&stats->period, entry);
	if (entry->span.tally == INDEX_NONE) {
		trace->dropped_events++;
		return;
	}

	struct gpu_tally *tally = &trace->tallies[entry->span.tally];

	tally->count++;
	tally->total_ns += duration_ns;
	tally->longest_ns = MAX(tally->longest_ns, duration_ns);
	tally->buckets[gpu_bucket_of(duration_ns)] += entry->is_timed;
	if (!stats->request.with_spans)
		return;
	if (trace->span_count == GPU_SPANS_MAX ||
	    !arena_push(&stats->period.arena, trace->spans, trace->span_count, entry->span))
		trace->dropped_spans++;
}

static struct kept_call *ring_at(struct call_ring *ring, uint64_t age)
{
	return age < MIN(ring->count, GPU_RING_CALLS)
		       ? &ring->calls[(ring->count - 1 - age) % GPU_RING_CALLS]
		       : NULL;
}

/*
 * NCCL counts the calls of a group when the group ends, so until then each follows the one before.
 * If the count then lands elsewhere, some were missed or not counted, and none keeps its number.
 */
static uint64_t number_collective(struct call_ring *ring, const struct call_event *call)
{
	uint64_t launched = call->communicator.launched, unsound = UINT64_MAX;
	struct kept_call *before = &ring->calls[ring->count % GPU_RING_CALLS];

	for (uint64_t left = MIN(ring->count, GPU_RING_CALLS); left; left--) {
		before = before == ring->calls ? &ring->calls[GPU_RING_CALLS - 1] : before - 1;
		if (before->event.communicator.hash != call->communicator.hash || !before->sequence)
			continue;
		if (unsound == UINT64_MAX && before->event.communicator.launched == launched)
			return before->sequence + 1;
		if (unsound == UINT64_MAX && before->sequence != launched)
			unsound = before->event.communicator.launched;
		if (before->event.communicator.launched != unsound)
			break;
		before->sequence = 0;
	}
	return launched + 1;
}

static uint32_t outer_tid(const struct call_stats *stats, uint32_t tid)
{
	return target_outer_tid(stats->target, tid) ?: tid;
}

void call_stats_add_call(struct call_stats *stats, const struct call_event *call, uint64_t stack_id)
{
	const struct function *function = &functions[call->head.number];
	struct call_ring *ring = &stats->rings[function_is_nccl(function)];
	uint64_t sequence = function->is_counted && call->communicator.hash &&
					    call->words[function->elements - 1]
				    ? number_collective(ring, call)
				    : 0;
	struct kept_call *kept = &ring->calls[ring->count++ % GPU_RING_CALLS];

	kept->event = *call;
	kept->stack_id = stack_id;
	kept->sequence = sequence;
	stats->called_ns = MAX(stats->called_ns, (int64_t)call->start_ns);
	if (stats->request.stays)
		return;

	struct tally_entry entry = {
		.function = function,
		.name = { function->name, hash_number(0, call->head.number) },
		.shape = function_shape(function, call),
		.stack_id = stack_id,
		.span = { .start_ns = (int64_t)call->start_ns + stats->wall_offset_ns,
			  .duration_ns = call->end_ns ? call->end_ns - call->start_ns : 0,
			  .lane = call->tid },
		.is_timed = call->end_ns,
	};

	add_entry(stats, &entry);
}

bool call_stats_is_quiet(const struct call_stats *stats, int64_t duration_ns)
{
	return stats->called_ns && clock_monotonic_ns() - stats->called_ns >= duration_ns;
}

void call_stats_add_launch(struct call_stats *stats, uint32_t correlation, uint64_t stack_id)
{
	stats->launches =
		stats->launches ?: calloc(CALL_STATS_LAUNCHES, sizeof(struct launch_stack));
	if (stats->launches)
		stats->launches[correlation % CALL_STATS_LAUNCHES] =
			(struct launch_stack){ correlation, stack_id };
}

static struct name find_name(struct call_stats *stats, uint64_t address)
{
	uint32_t number = index_find(&stats->name_addresses, address);
	struct arena *arena = &stats->names_arena;
	char text[CALL_STATS_NAME_BYTES_MAX];

	if (number != INDEX_NONE)
		return stats->names[number];
	if (stats->name_count == CALL_STATS_NAMES_MAX || arena->failed ||
	    target_read_string(stats->target, address, sizeof(text), text))
		return (struct name){ "(unnamed)", 1 };

	struct name name = { arena_text(arena, text, strlen(text)), hash_text(0, text) };

	if (arena_push(arena, stats->names, stats->name_count, name))
		index_add(&stats->name_addresses, arena, address);
	return name;
}

void call_stats_add_kernel(struct call_stats *stats, const struct kernel_timing *kernel)
{
	const struct launch_stack *launch =
		stats->launches ? &stats->launches[kernel->correlation % CALL_STATS_LAUNCHES]
				: NULL;
	/* CUPTI gives zeros where it could not tell. */
	bool is_timed = kernel->start_ns && kernel->end_ns >= kernel->start_ns;
	struct tally_entry entry = {
		.name = find_name(stats, kernel->name),
		.shape.geometry = kernel->geometry,
		.stack_id =
			launch && launch->correlation == kernel->correlation ? launch->stack_id : 0,
		.span = { .start_ns = (int64_t)kernel->start_ns,
			  .duration_ns = is_timed ? kernel->end_ns - kernel->start_ns : 0,
			  .lane = kernel->stream },
		.is_timed = is_timed,
	};

	add_entry(stats, &entry);
}

static void report_call(struct call_stats *stats, const struct kept_call *kept,
			enum gpu_call_state state, uint64_t end_ns)
{
	const struct call_event *event = &kept->event;
	const struct function *function = &functions[event->head.number];
	struct shape shape = function_shape(function, event);
	struct gpu_trace *trace = &stats->period.trace;
	struct arena *arena = &stats->period.arena;
	uint32_t word_count = stats->request.with_arguments ? function->word_count : 0;
	uint64_t *words = arena_new(arena, uint64_t, CALL_WORDS);

	if (!words || !arena_append(arena, trace->calls, trace->call_count))
		return;
	memcpy(words, event->words, sizeof(event->words));
	trace->calls[trace->call_count - 1] = (struct gpu_call){
		.name = function->name,
		.details = function_describe(function, &shape, arena),
		.arguments = words,
		.argument_count = word_count,
		.start_ns = (int64_t)event->start_ns + stats->wall_offset_ns,
		.duration_ns = end_ns > event->start_ns ? end_ns - event->start_ns : 0,
		.stack_id = kept->stack_id,
		.communicator = function_is_nccl(function) ? event->communicator.hash : 0,
		.sequence = kept->sequence,
		.tid = outer_tid(stats, event->tid),
		.result = event->result,
		.state = state,
	};
}

void call_stats_add_open_call(struct call_stats *stats, const struct call_event *call,
			      uint64_t stack_id)
{
	if (stats->period.trace.call_count < GPU_OPEN_CALLS_MAX)
		report_call(stats, &(struct kept_call){ .event = *call, .stack_id = stack_id },
			    GPU_CALL_OPEN, clock_monotonic_ns());
}

static void trim_buckets(struct gpu_tally *tally)
{
	uint32_t first = 0, end = GPU_BUCKETS;

	while (end && !tally->buckets[end - 1])
		end--;
	while (first < end && !tally->buckets[first])
		first++;
	tally->first_bucket = first;
	tally->buckets += first;
	tally->bucket_count = end - first;
}

static int compare_calls(const void *a, const void *b)
{
	return array_order(((const struct gpu_call *)a)->start_ns,
			   ((const struct gpu_call *)b)->start_ns);
}

void call_stats_report(struct call_stats *stats, struct gpu_trace *ret)
{
	struct gpu_trace *trace = &stats->period.trace;
	const struct kept_call *kept;
	uint32_t inner = 0, outer = 0;

	for_each_item(ring, &stats->rings[0], ARRAY_SIZE(stats->rings))
		for (uint64_t age = 0; (kept = ring_at(ring, age)); age++)
			report_call(stats, kept,
				    kept->event.end_ns ? GPU_CALL_RETURNED : GPU_CALL_UNTIMED,
				    kept->event.end_ns);
	array_sort(trace->calls, trace->call_count, compare_calls);
	for_each_item(tally, trace->tallies, trace->tally_count)
		trim_buckets(tally);
	for_each_item(span, trace->spans, trace->span_count) {
		if (trace->tallies[span->tally].event == GPU_EVENT_KERNEL)
			continue;
		outer = span->lane == inner ? outer : outer_tid(stats, span->lane);
		inner = span->lane;
		span->lane = outer;
	}
	trace->to_ns = clock_monotonic_ns() + stats->wall_offset_ns;
	*ret = *trace;
}
