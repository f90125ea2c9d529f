/* SPDX-License-Identifier: MIT */
/*
 * The unwinder in BPF. Any tracing program can include this and call unwind_current(); only a
 * sleepable one can call unwind_other().
 *
 * All state lives in the record, whose content the verifier does not track, and each turn of one
 * bpf_loop() takes a frame or fetches memory. So verifying costs the same at any depth.
 */
#pragma once

#include "bpf/kernel.h"
#include "bpf/record.h"
#include "bpf/steps.h"

#define TURNS_MAX ((RECORD_NATIVE_FRAMES + RECORD_PYTHON_FRAMES) * MEMORY_LINES)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, RECORD_RULES_MAX);
	__uint(key_size, sizeof(struct rule_key));
	__uint(value_size, sizeof(struct unwind_rule));
} rules SEC(".maps");

struct walker {
	struct unwind_record *record;
	struct task_struct *other; /* NULL for the current thread: the verifier sees which */
};

/* A private mapping that has been written to is a library's data, where interpreters keep state. */
static long note_if_safe(struct task_struct *task __attribute__((unused)),
			 struct vm_area_struct *mapping, struct walker *walker)
{
	if (!mapping->vm_file || mapping->anon_vma) {
		walker->record->safe_start = mapping->vm_start;
		walker->record->safe_end = mapping->vm_end;
	}
	return 0;
}

static __always_inline bool is_noted_safe(const struct unwind_record *record, __u64 address)
{
	return address - record->safe_start < record->safe_end - record->safe_start;
}

/*
 * Copying waits for mmap_lock, and on Linux 6.1 holds it while a dead mount fails to deliver a
 * page. bpf_find_vma() only tries the lock, and tells whether a file is behind the address.
 */
static __always_inline bool copy_user(struct walker *walker, __u64 address, __u32 size, void *ret)
{
	if (!walker->other)
		return bpf_probe_read_user(ret, size, (void *)address) == 0;
	if (!is_noted_safe(walker->record, address))
		bpf_find_vma(walker->other, address, note_if_safe, walker, 0);
	return is_noted_safe(walker->record, address) &&
	       bpf_copy_from_user_task(ret, size, (void *)address, walker->other, 0) == 0;
}

STEP_FUNCTION enum walk_stop take_native_frame(struct unwind_record *record)
{
	if (!record)
		return WALK_FAULT;

	struct rule_key key = { record->space, native_address(&record->native) };
	const struct unwind_rule *rule = bpf_map_lookup_elem(&rules, &key);
	__u64 count = record->native_count;

	if (!rule)
		return WALK_NO_RULE;
	if (count >= RECORD_NATIVE_FRAMES)
		return WALK_TOO_DEEP;
	record->native_frames[count] =
		(struct native_frame){ key.address, record->native.values[REG_SP] };

	enum walk_stop stop = native_step(&record->cache, &record->native, rule);

	record->native_count += stop != WALK_WANTS_MEMORY;
	return stop;
}

STEP_FUNCTION enum walk_stop take_python_frame(struct unwind_record *record)
{
	if (!record)
		return WALK_FAULT;
	if (!record->python.started)
		return python_start(&record->cache, &record->python);

	__u64 count = record->python_count;

	if (count >= RECORD_PYTHON_FRAMES)
		return WALK_TOO_DEEP;

	enum walk_stop stop =
		python_step(&record->cache, &record->python, &record->python_frames[count]);

	record->python_count += stop == WALK_GOING || stop == WALK_ROOT;
	return stop;
}

/* Python's frames are taken whatever became of the native ones: they will not wait for the host. */
static long take_turn(__u64 turn __attribute__((unused)), struct walker *walker)
{
	struct unwind_record *record = walker->record;
	struct memory_cache *cache = &record->cache;
	bool is_native = record->native.stop == WALK_GOING;
	enum walk_stop stop = is_native ? take_native_frame(record) : take_python_frame(record);

	if (stop == WALK_WANTS_MEMORY)
		memory_filled(cache, copy_user(walker, cache->wanted, MEMORY_LINE_SIZE,
					       memory_room(cache)));
	else if (is_native)
		record->native.stop = stop;
	else
		record->python.stop = stop;
	return record->python.stop != WALK_GOING;
}

static long copy_stack_page(__u64 index, struct walker *walker)
{
	struct unwind_record *record = walker->record;
	__u64 address = record->stack_start + index * RECORD_PAGE_SIZE;

	if (address >= record->stack_end || !copy_user(walker, address, RECORD_PAGE_SIZE,
						       record->stack[index % RECORD_STACK_PAGES]))
		return 1;
	record->stack_pages++;
	return 0;
}

static __always_inline void list_probed_returns(struct task_struct *task,
						struct native_cursor *cursor)
{
	struct return_instance *probed = NULL;

	if (bpf_core_field_exists(task->utask))
		probed = BPF_CORE_READ(task, utask, return_instances);
	__builtin_memset(cursor->probed, 0, sizeof(cursor->probed));
	for (int i = 0; probed && i < PROBED_RETURNS_MAX; i++) {
		BPF_CORE_READ_INTO(&cursor->probed[i].sp, probed, stack);
		BPF_CORE_READ_INTO(&cursor->probed[i].address, probed, orig_ret_vaddr);
		probed = BPF_CORE_READ(probed, next);
	}
}

/* Not a sample's own registers: a thread that is caught in the kernel has the kernel's there. */
static __always_inline void start_walk(struct unwind_record *record, struct task_struct *task)
{
	const __u8 arguments[] = { REGS_SYSCALL_ARGUMENTS };
	struct native_cursor *cursor = &record->native;

	bpf_probe_read_kernel(record->saved_registers, SAVED_REGISTER_WORDS * sizeof(__u64),
			      (void *)bpf_task_pt_regs(task));
#pragma unroll
	for (int i = 0; i < REG_COUNT; i++)
		cursor->values[i] = record->saved_registers[SAVED_REGISTER_SLOT(i)];
	list_probed_returns(task, cursor);
	cursor->known = REGS_ALL;
	cursor->in_memory = 0;
	cursor->after_call = false;
	bpf_probe_read_kernel(&record->registers, sizeof(*cursor), cursor);
	record->first_argument = cursor->values[arguments[0]];
	record->native_count = record->python_count = record->stack_pages = 0;
	record->safe_start = record->safe_end = 0;
	record->native.stop = record->python.stop = WALK_GOING;
	record->python.started = false;
	memory_clear(&record->cache);

	/* The C library keeps the descriptor of each thread but the first above its stack. */
	record->stack_start = (cursor->values[REG_SP] - RED_ZONE_SIZE) & ~(RECORD_PAGE_SIZE - 1ULL);
	record->stack_end = THREAD_POINTER(task);
	if (record->stack_end < record->stack_start)
		record->stack_end = ~0ULL;
}

static __always_inline void unwind(struct walker *walker, struct task_struct *task)
{
	struct unwind_record *record = walker->record;

	start_walk(record, task);
	bpf_loop(TURNS_MAX, take_turn, walker, 0);
	if (record->native.stop != WALK_ROOT)
		bpf_loop(RECORD_STACK_PAGES, copy_stack_page, walker, 0);
}

static __always_inline void count_kernel_frames(struct unwind_record *record, long size)
{
	record->kernel_count = size > 0 ? size / sizeof(__u64) : 0;
}

/** Answer the question in @record about the thread that runs this program, given its @context. */
static __always_inline void unwind_current(void *context, struct unwind_record *record)
{
	struct walker walker = { record, NULL };

	count_kernel_frames(record, bpf_get_stack(context, record->kernel_frames,
						  sizeof(record->kernel_frames), 0));
	unwind(&walker, bpf_get_current_task_btf());
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	/* The field is a byte in newer kernels, and missing in those for a single CPU. */
	return bpf_core_field_exists(task->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/** As unwind_current(), about @task. Return: false if it ran meanwhile, which voids the answer. */
static __always_inline bool unwind_other(struct task_struct *task, struct unwind_record *record)
{
	struct walker walker = { record, task };

	record->switches = task->nvcsw + task->nivcsw;
	if (is_on_cpu(task))
		return false;
	count_kernel_frames(record, bpf_get_task_stack(task, record->kernel_frames,
						       sizeof(record->kernel_frames), 0));
	unwind(&walker, task);
	return !is_on_cpu(task) && record->switches == task->nvcsw + task->nivcsw;
}
