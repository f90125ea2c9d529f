// SPDX-License-Identifier: MIT
/* Probes on the calls of NCCL and the CUDA driver, and on parcagpu's reports of kernels. */
#include "bpf/gpu.h"

#include "bpf/unwind.h"

#define SMALL_BATCH 8
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

/* The calling convention, by DWARF's numbers of the registers. */
#ifdef CPU_X86
#define ARGUMENT_REGISTERS 5, 4, 1, 2, 8, 9
#define STACK_ARGUMENTS_OFFSET 8
#else
#define ARGUMENT_REGISTERS 0, 1, 2, 3, 4, 5, 6, 7
#define STACK_ARGUMENTS_OFFSET 0
#endif
#define RESULT_REGISTER 0
#define REGISTER(context, number) ((context)->words[SAVED_REGISTER_SLOT(number)])

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile bool with_stacks = false;

__u64 last_serial;
struct open_call no_call; /* stays zero; the stack has no room for one */

struct registers {
	__u64 words[SAVED_REGISTER_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PROBED_PROCESSES_MAX);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct probed_process));
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PROBED_RECORDS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct unwind_record));
} records SEC(".maps");

/* An entry stays when its call returns, which is far cheaper than making it again. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PROBED_THREADS_MAX);
	__uint(key_size, sizeof(struct thread_key));
	__uint(value_size, sizeof(struct open_call));
} open_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, PROBED_THREADS_MAX);
	__uint(key_size, sizeof(struct thread_key));
	__uint(value_size, sizeof(__u64));
} python_threads SEC(".maps");

/* The stacks that the reader has names for. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, PROBED_STACKS_MAX);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u8));
} known_stacks SEC(".maps");

struct hit {
	struct registers *context;
	struct probed_process *process;
	union probe_site site;
};

static __always_inline bool begin(struct registers *context, struct hit *ret)
{
	ret->context = context;
	ret->site.cookie = bpf_get_attach_cookie(context);
	ret->process = bpf_map_lookup_elem(&processes, &(__u32){ ret->site.process });
	return ret->process;
}

static __always_inline __u32 current_tid(const struct hit *hit)
{
	struct bpf_pidns_info ids;

	bpf_get_ns_current_pid_tgid(hit->process->namespace_device, hit->process->namespace_inode,
				    &ids, sizeof(ids));
	return ids.pid;
}

/* The reader looks every few milliseconds. Waking it would cost more than the probe does. */
static __always_inline void emit(const struct hit *hit, void *event, __u64 size)
{
	if (bpf_ringbuf_output(&events, event, size, BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&hit->process->dropped_events, 1);
}

/* Return: the index of a record that is now ours, or -1. */
STEP_FUNCTION int claim_record(void)
{
	__u32 first = bpf_get_smp_processor_id();

	for (__u32 i = 0; i < PROBED_RECORDS; i++) {
		__u32 index = (first + i) % PROBED_RECORDS;
		struct unwind_record *record = bpf_map_lookup_elem(&records, &index);

		if (record && __sync_val_compare_and_swap(&record->status, RECORD_ASKED,
							  RECORD_WRITING) == RECORD_ASKED)
			return (int)index;
	}
	return -1;
}

struct hasher {
	struct unwind_record *record;
};

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * HASH_MULTIPLIER;
	return hash ^ hash >> 32;
}

/* The hash grows in the record, where the verifier does not follow it. */
static long hash_frame(__u64 index, struct hasher *hasher)
{
	struct unwind_record *record = hasher->record;
	const struct python_frame *python = &record->python_frames[index % RECORD_PYTHON_FRAMES];
	__u64 hash = record->switches;

	if (index < record->native_count)
		hash = mix(hash, record->native_frames[index % RECORD_NATIVE_FRAMES].address);
	/* A shim has no code, and what lies in the place of its instruction is left over. */
	if (index < record->python_count && python->code)
		hash = mix(mix(mix(hash, python->code), python->name), python->instruction);
	record->switches = hash;
	return index >= record->native_count && index >= record->python_count;
}

static __always_inline __u64 hash_stack(struct unwind_record *record)
{
	record->switches = record->space;
	bpf_loop(RECORD_NATIVE_FRAMES, hash_frame, &(struct hasher){ record }, 0);
	return record->switches << 1 | 1;
}

/*
 * A stack that has been seen before costs only its walk. A new one is handed to the reader, which
 * names its Python frames at once. Return: its key, or 0.
 */
static __always_inline __u64 take_stack(const struct hit *hit, __u32 tid)
{
	int index = claim_record();
	struct unwind_record *record = bpf_map_lookup_elem(&records, &index);
	struct thread_key thread = { tid, hit->site.process, 0 };
	const __u64 *state = bpf_map_lookup_elem(&python_threads, &thread);

	if (!record) {
		__sync_fetch_and_add(&hit->process->dropped_stacks, 1);
		return 0;
	}
	record->space = hit->process->space;
	record->python.shape = hit->process->python;
	record->python.thread_state = state ? *state : 0;
	unwind(&(struct walker){ record, NULL }, bpf_get_current_task_btf());

	/* One that the reader has yet to finish cannot be recognised, so it gets an even number. */
	bool is_whole = record->native.stop != WALK_NO_RULE;
	struct stack_event event = {
		{ EVENT_STACK, hit->site.process, index },
		is_whole ? hash_stack(record) : __sync_add_and_fetch(&last_serial, 2),
	};

	if (bpf_map_lookup_elem(&known_stacks, &event.stack)) {
		record->status = RECORD_ASKED;
	} else if (bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP)) {
		record->status = RECORD_ASKED;
		__sync_fetch_and_add(&hit->process->dropped_stacks, 1);
		return 0;
	} else if (is_whole) {
		bpf_map_update_elem(&known_stacks, &event.stack, &(__u8){ 0 }, BPF_ANY);
	}
	return event.stack;
}

static __always_inline void read_words(const struct hit *hit, __u64 words[CALL_WORDS])
{
	const __u8 numbers[] = { ARGUMENT_REGISTERS };

#pragma unroll
	for (__u32 i = 0; i < sizeof(numbers); i++)
		words[i] = REGISTER(hit->context, numbers[i]);
	if (hit->site.word_count > sizeof(numbers))
		bpf_probe_read_user(
			&words[sizeof(numbers)], (CALL_WORDS - sizeof(numbers)) * sizeof(*words),
			(void *)(REGISTER(hit->context, REG_SP) + STACK_ARGUMENTS_OFFSET));
}

/* Its own count places the call among those of the other ranks, however late we were attached. */
static __always_inline void read_communicator(const struct hit *hit, struct call_event *call)
{
	__u64 address = 0, counters[NCCL_COUNTERS];

#pragma unroll
	for (__u32 i = 4; i < 7; i++)
		address |= call->words[i] & -(__u64)(hit->site.communicator == i + 1);
	if (bpf_probe_read_user(counters, sizeof(counters),
				(void *)(address + hit->process->counters_offset)))
		return;
	bpf_probe_read_user(&call->communicator.hash, sizeof(call->communicator.hash),
			    (void *)(address + hit->process->hash_offset));
	for (int i = 0; i < NCCL_COUNTERS; i++)
		call->communicator.launched += counters[i];
}

SEC("uprobe")
int enter_call(struct registers *context)
{
	struct hit hit;

	if (!begin(context, &hit))
		return 0;

	__u32 tid = current_tid(&hit);
	__u64 stack = with_stacks ? take_stack(&hit, tid) : 0;
	struct call_event call = { .head = { EVENT_CALL, hit.site.process, hit.site.index },
				   .tid = tid,
				   .stack = stack };

	read_words(&hit, call.words);
	if (hit.site.has_config)
		bpf_probe_read_user(&call.geometry, sizeof(call.geometry), (void *)call.words[0]);
	else if (hit.site.communicator && hit.process->counters_offset)
		read_communicator(&hit, &call);
	call.start_ns = bpf_ktime_get_ns();
	if (!hit.site.is_timed) {
		emit(&hit, &call, sizeof(call));
		return 0;
	}

	struct thread_key key = { tid, hit.site.process, hit.site.index };
	struct open_call *open = bpf_map_lookup_elem(&open_calls, &key);

	if (!open && !bpf_map_update_elem(&open_calls, &key, &no_call, BPF_ANY))
		open = bpf_map_lookup_elem(&open_calls, &key);
	if (!open) {
		__sync_fetch_and_add(&hit.process->dropped_events, 1);
		return 0;
	}
	/* The thread's last call has not passed a return, so it counts without a duration. */
	if (open->event.start_ns)
		emit(&hit, &open->event, sizeof(open->event));
	open->stack_pointer = REGISTER(context, REG_SP);
	bpf_probe_read_user(&open->top_of_stack, sizeof(open->top_of_stack),
			    (void *)open->stack_pointer);
	open->event = call;
	return 0;
}

/* On a return instruction. The stack pointer tells this call from one on another stack. */
SEC("uprobe")
int leave_call(struct registers *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct hit hit;

	if (!begin(context, &hit))
		return 0;

	struct thread_key key = { current_tid(&hit), hit.site.process, hit.site.index };
	struct open_call *open = bpf_map_lookup_elem(&open_calls, &key);

	if (!open || !open->event.start_ns || open->stack_pointer != REGISTER(context, REG_SP))
		return 0;
	open->event.end_ns = now_ns;
	open->event.result = REGISTER(context, RESULT_REGISTER);
	emit(&hit, &open->event, sizeof(open->event));
	open->event.start_ns = 0;
	return 0;
}

STEP_FUNCTION __u64 read_argument(const struct registers *registers,
				  const struct usdt_argument *argument)
{
	if (!registers || !argument)
		return 0;

	__u64 slot = argument->slot, unused_bits = (64 - 8U * argument->size) % 64;
	__u64 value = argument->value;

	KEEP_IN_REGISTER(slot);
	if (argument->place == USDT_UNKNOWN || slot >= SAVED_REGISTER_WORDS)
		return 0;
	if (argument->place != USDT_CONSTANT)
		value += registers->words[slot];
	if (argument->place == USDT_MEMORY)
		bpf_probe_read_user(&value, (argument->size - 1U) % 8 + 1, (void *)value);
	return value << unused_bits >> unused_bits;
}

/* A context can be read only at fixed offsets, so the registers are copied first. */
static __always_inline void read_arguments(const struct hit *hit, __u32 count, __u64 *ret)
{
	const struct usdt_argument *site = hit->process->usdt[hit->site.index % USDT_SITES_MAX];
	struct registers registers;

	bpf_probe_read_kernel(&registers, sizeof(registers), hit->context);
#pragma unroll
	for (__u32 i = 0; i < count; i++)
		ret[i] = read_argument(&registers, &site[i]);
}

/* A copy of all registers would not fit on the stack beside a walk. */
static __noinline __u32 read_correlation(const struct hit *hit)
{
	__u64 correlation;

	read_arguments(hit, 1, &correlation);
	return correlation;
}

/* cuda_correlation(id, callback, name). parcagpu records nothing unless this is attached. */
SEC("uprobe")
int correlate(struct registers *context)
{
	struct hit hit;

	if (!with_stacks || !begin(context, &hit))
		return 0;

	struct stack_event event = {
		{ EVENT_CORRELATION, hit.site.process, read_correlation(&hit) },
		take_stack(&hit, current_tid(&hit)),
	};

	if (event.stack && bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&hit.process->dropped_stacks, 1);
	return 0;
}

/* kernel_executed(start, end, correlation, device, stream, graph, node, name) */
SEC("uprobe")
int time_kernel(struct registers *context)
{
	__u64 arguments[USDT_ARGUMENTS_MAX];
	struct hit hit;

	if (!begin(context, &hit))
		return 0;
	read_arguments(&hit, USDT_ARGUMENTS_MAX, arguments);

	struct {
		struct event_head head;
		struct kernel_timing kernel;
	} event = { { EVENT_KERNELS, hit.site.process, 1 },
		    { .start_ns = arguments[0],
		      .end_ns = arguments[1],
		      .correlation = arguments[2],
		      .stream = arguments[4],
		      .name = arguments[7] } };

	emit(&hit, &event, sizeof(event));
	return 0;
}

#define POINTERS_PER_READ 8

struct batch {
	struct kernels_event *event;
	const __u64 *pointers;
	__u32 count;
};

static __always_inline void copy_kernels(__u64 turn, struct batch *batch, __u32 capacity)
{
	__u64 pointers[POINTERS_PER_READ] = { 0 }, left = batch->count - turn * POINTERS_PER_READ;
	struct kernels_event *event = batch->event;

	KEEP_IN_REGISTER(left);
	if (left > POINTERS_PER_READ)
		left = POINTERS_PER_READ;
	bpf_probe_read_user(pointers, left * sizeof(*pointers),
			    batch->pointers + turn * POINTERS_PER_READ);
#pragma unroll
	for (int i = 0; i < POINTERS_PER_READ; i++) {
		struct cupti_kernel record;
		__u64 kept = event->head.number;

		KEEP_IN_REGISTER(kept);
		if (!pointers[i] || kept >= capacity)
			return;
		bpf_probe_read_user(&record, sizeof(record), (void *)pointers[i]);
		event->kernels[kept] = (struct kernel_timing){ record.start,	   record.end,
							       record.name,	   record.geometry,
							       record.correlation, record.stream };
		event->head.number += record.kind == CUPTI_KIND_CONCURRENT_KERNEL ||
				      record.kind == CUPTI_KIND_KERNEL;
	}
}

static long copy_into_small(__u64 turn, struct batch *batch)
{
	copy_kernels(turn, batch, SMALL_BATCH);
	return 0;
}

static long copy_into_large(__u64 turn, struct batch *batch)
{
	copy_kernels(turn, batch, BATCH_KERNELS_MAX);
	return 0;
}

static __always_inline void emit_batch(const struct hit *hit, struct batch *batch, __u32 capacity,
				       void *copy)
{
	struct kernels_event *event = bpf_ringbuf_reserve(
		&events, sizeof(*event) + capacity * sizeof(*event->kernels), 0);

	if (!event) {
		__sync_fetch_and_add(&hit->process->dropped_events, batch->count);
		return;
	}
	event->head = (struct event_head){ EVENT_KERNELS, hit->site.process, 0 };
	batch->event = event;
	bpf_loop((batch->count + POINTERS_PER_READ - 1) / POINTERS_PER_READ, copy, batch, 0);
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

/* activity_batch(records, count). The records last only as long as the probe does. */
SEC("uprobe")
int time_batch(struct registers *context)
{
	__u64 arguments[2];
	struct hit hit;

	if (!begin(context, &hit))
		return 0;
	read_arguments(&hit, 2, arguments);

	struct batch batch = { .pointers = (void *)arguments[0], .count = arguments[1] };

	if (batch.count > BATCH_KERNELS_MAX) {
		__sync_fetch_and_add(&hit.process->dropped_events, batch.count - BATCH_KERNELS_MAX);
		batch.count = BATCH_KERNELS_MAX;
	}
	if (batch.count <= SMALL_BATCH)
		emit_batch(&hit, &batch, SMALL_BATCH, copy_into_small);
	else
		emit_batch(&hit, &batch, BATCH_KERNELS_MAX, copy_into_large);
	return 0;
}
