/* SPDX-License-Identifier: MIT */
/*
 * The parts of the kernel's types that the programs use. libbpf finds the real offsets when it
 * loads them, and scans all of the kernel's BTF for each type, so keep the types few.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/cpu.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_struct {
#ifdef CPU_X86
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} uw;
#endif
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	struct return_instance *return_instances;
};

struct task_struct {
	int on_cpu;
	unsigned long nvcsw;
	unsigned long nivcsw;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	struct file *vm_file;
	struct anon_vma *anon_vma;
};

#pragma clang attribute pop

/* The context of a task iterator, whose layout is fixed. */
struct bpf_iter__task {
	void *meta;
	struct task_struct *task;
};

#ifdef CPU_X86
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#else
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#endif
