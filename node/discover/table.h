/* SPDX-License-Identifier: MIT */
/* The host's processes as a tree, from the parts of /proc that never block. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "node/discover/pods.h"

#define TABLE_BYTES_MAX (512U << 20)

struct proc {
	struct proc *parent;			 /* NULL if it is out of sight */
	struct proc *first_child, *next_sibling; /* oldest first */
	const char *name;			 /* the kernel's */
	uint64_t start_ticks;
	uint64_t resident_pages;
	uint32_t pid;
	uint32_t parent_pid;
	uint32_t uid;
	uint32_t thread_count;
	bool main_thread_ended;
	bool forked; /* and has not called exec since */

	const struct traits *traits; /* NULL until traits_read() */
	struct slot *slot;	     /* see slots_build() */
};

struct proc_table {
	struct arena arena; /* holds all that discovery makes on the way to its result */
	struct proc root;   /* above the processes that have no parent; not itself a process */
	struct proc *procs; /* by PID */
	uint32_t count;
	struct pod_list pods;
};

#define TABLE_INIT ((struct proc_table){ .arena = ARENA_INIT(TABLE_BYTES_MAX) })

void table_deinit(struct proc_table *table);

/** Fill @table with every process but the kernel's threads. Return: 0 or a negative errno. */
int table_scan(struct proc_table *table, struct error *err);

struct proc *table_find(const struct proc_table *table, uint32_t pid);

/** Read one process, with no relatives. Return: 0, -ESRCH, or -EINVAL for a thread's ID. */
int proc_read(uint32_t pid, struct arena *arena, struct proc *ret);

/** The process after @proc in a walk of @top and all below it, parents first; or NULL. */
struct proc *proc_next(const struct proc *proc, const struct proc *top);

/** True if @proc is @top or below it. */
bool proc_is_within(const struct proc *proc, const struct proc *top);

/** Oldest first, as a comparison function's result. */
int proc_order(const struct proc *a, const struct proc *b);

static inline bool proc_is_zombie(const struct proc *proc)
{
	return proc->main_thread_ended && proc->thread_count <= 1;
}

#define for_each_child(child, of) \
	for (struct proc *child = (of)->first_child; child; child = child->next_sibling)

/** Every process of a table, parents before their children. */
#define for_each_proc(proc, processes)           \
	for_each_child(top_, &(processes)->root) \
		for (struct proc *proc = top_; proc; proc = proc_next(proc, top_))
