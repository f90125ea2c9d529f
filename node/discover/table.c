// SPDX-License-Identifier: MIT
#include "node/discover/table.h"

#include <fcntl.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

/* From the kernel's include/linux/sched.h. */
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_STATE = 3,
	STAT_PARENT,
	STAT_FLAGS = 9,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_RSS = 24
};

int proc_open(uint32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int read_stat(uint32_t pid, struct arena *arena, struct proc *ret, bool *ret_is_kernel)
{
	uint64_t fields[STAT_RSS + 1];
	char path[32], text[1024];

	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	file_read_start(AT_FDCWD, path, text, sizeof(text));

	/* The name may hold anything, brackets and spaces included. */
	char *name = strchr(text, '('), *end = strrchr(text, ')');

	if (!name || !end || end < name || strlen(end) < sizeof(") S"))
		return -ESRCH;
	char *at = end + strlen(") S");
	for (int field = STAT_PARENT; field <= STAT_RSS; field++)
		fields[field] = strtoull(at, &at, 10);

	*ret_is_kernel = fields[STAT_FLAGS] & PF_KTHREAD;
	*ret = (struct proc){
		.name = arena_text(arena, name + 1, end - name - 1),
		.start_ticks = fields[STAT_START],
		.resident_pages = fields[STAT_RSS],
		.pid = pid,
		.parent_pid = fields[STAT_PARENT],
		.thread_count = fields[STAT_THREADS],
		.main_thread_ended = end[2] == 'Z' || end[2] == 'X',
		.forked = fields[STAT_FLAGS] & PF_FORKNOEXEC,
	};
	return 0;
}

/* The real UID. The owner of the folder will not do: it is the effective one. */
static int read_owner(struct proc *proc)
{
	char path[32], text[512];

	snprintf(path, sizeof(path), "/proc/%u/status", proc->pid);
	file_read_start(AT_FDCWD, path, text, sizeof(text));

	const char *group = strstr(text, "\nTgid:"), *uid = strstr(text, "\nUid:");

	if (!group || !uid)
		return -ESRCH;
	proc->uid = strtoul(uid + strlen("\nUid:"), NULL, 10);
	return strtoul(group + strlen("\nTgid:"), NULL, 10) == proc->pid ? 0 : -EINVAL;
}

int proc_read(uint32_t pid, struct arena *arena, struct proc *ret)
{
	bool is_kernel;

	return read_stat(pid, arena, ret, &is_kernel) ?: read_owner(ret);
}

int proc_order(const struct proc *a, const struct proc *b)
{
	return array_order(a->start_ticks, b->start_ticks) ?: array_order(a->pid, b->pid);
}

static int compare_pids(const void *a, const void *b)
{
	return array_order(((const struct proc *)a)->pid, ((const struct proc *)b)->pid);
}

static int compare_youngest_first(const void *a, const void *b)
{
	return proc_order(*(struct proc *const *)b, *(struct proc *const *)a);
}

struct proc *table_find(const struct table *table, uint32_t pid)
{
	const struct proc key = { .pid = pid };

	return table->count ? bsearch(&key, table->procs, table->count, sizeof(key), compare_pids)
			    : NULL;
}

static void link_relatives(struct table *table)
{
	struct proc **by_age = arena_new(&table->arena, struct proc *, table->count);

	if (!by_age)
		return;
	array_sort(table->procs, table->count, compare_pids);
	for (uint32_t i = 0; i < table->count; i++)
		by_age[i] = &table->procs[i];
	array_sort(by_age, table->count, compare_youngest_first);

	for (uint32_t i = 0; i < table->count; i++) {
		struct proc *proc = by_age[i], *parent = table_find(table, proc->parent_pid);

		/* A younger "parent" took over the ID during the scan. */
		if (parent && parent->start_ticks <= proc->start_ticks)
			proc->parent = parent;
		parent = proc->parent ?: &table->root;
		proc->next_sibling = parent->first_child;
		parent->first_child = proc;
	}
}

int table_scan(struct table *table, struct error *err)
{
	_cleanup_(closedirp) DIR *folder = opendir("/proc");
	const struct dirent *entry;

	if (!folder)
		return error_set(err, -errno, "cannot list the processes in /proc");
	while ((entry = readdir(folder))) {
		struct proc proc, *added;
		bool is_kernel;
		uint64_t pid;

		if (text_to_number(entry->d_name, INT32_MAX, &pid) ||
		    read_stat(pid, &table->arena, &proc, &is_kernel) || is_kernel ||
		    read_owner(&proc))
			continue;
		added = arena_append(&table->arena, table->procs, table->count);
		if (added)
			*added = proc;
	}
	link_relatives(table);
	return table->arena.failed ? error_set(err, -ENOMEM, "cannot list the processes") : 0;
}

void table_deinit(struct table *table)
{
	arena_deinit(&table->arena);
}

struct proc *proc_next(const struct proc *proc, const struct proc *top)
{
	if (proc->first_child)
		return proc->first_child;
	for (; proc && proc != top; proc = proc->parent)
		if (proc->next_sibling)
			return proc->next_sibling;
	return NULL;
}

bool proc_is_within(const struct proc *proc, const struct proc *top)
{
	while (proc && proc != top)
		proc = proc->parent;
	return proc;
}
