// SPDX-License-Identifier: MIT
#include "node/discover/traits.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "node/discover/live_environ.h"
#include "node/process/owner.h"
#include "node/process/procfs.h"
#include "protocol/libraries/libraries.h"

#define ENVIRON_BYTES_MAX (8 << 20)
#define ARGUMENT_BYTES_MAX 4096
#define THREADS_NAMED_MAX 1024

static const struct traits unread = { .executable = "", .program = "", .title = "" };

static bool is_one_of(const char *word, const char *words)
{
	size_t length = strlen(word);

	for (const char *at = words; length && (at = strstr(at, word)); at++)
		if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

bool proc_is_one_of(const struct proc *proc, const char *names)
{
	return is_one_of(proc->name, names) ||
	       is_one_of(text_basename(proc->traits->program), names);
}

static uint32_t live_thread(const struct proc *proc)
{
	if (!proc->main_thread_ended)
		return proc->pid;

	_cleanup_(closep) int proc_fd = procfs_open(proc->pid);

	return procfs_other_thread(proc_fd, 0);
}

static void read_thread_names(int dir_fd, uint32_t pid, struct traits *traits)
{
	_cleanup_(closedirp) DIR *threads = procfs_list(dir_fd, "task");
	uint32_t tid;

	for (int seen = 0;
	     seen < THREADS_NAMED_MAX && !traits->communicates && procfs_next_number(threads, &tid);
	     seen++) {
		char name[32];

		if (tid == pid)
			continue;
		procfs_read(dir_fd, tid, "comm", name, sizeof(name));
		name[strcspn(name, "\n")] = '\0';
		traits->communicates |= library_name_is(NAME_GROUP_THREAD, name);
	}
}

static const char *read_executable(int dir_fd, struct arena *arena)
{
	char path[PATH_MAX] = "";
	ssize_t length = readlinkat(dir_fd, "exe", path, sizeof(path) - 1);

	if (text_ends_with(path, " (deleted)"))
		length -= strlen(" (deleted)");
	return length > 0 ? arena_text(arena, path, length) : "";
}

/* The argument after @argument, or NULL. */
static const char *next_argument(const char *argument, const char *end)
{
	argument += strlen(argument) + 1;
	return argument < end ? argument : NULL;
}

/* The script or module in Python's arguments; NULL if it runs a command or standard input. */
static const char *python_script(const char *argument, const char *end)
{
	while (argument && (argument = next_argument(argument, end))) {
		if (argument[0] != '-')
			return argument[0] ? argument : NULL;
		if (argument[1] == '-')
			continue;

		const char *option = strpbrk(argument, "cmWX");

		if (!argument[1] || (option && *option == 'c'))
			return NULL;
		if (option && *option == 'm')
			return option[1] ? option + 1 : next_argument(argument, end);
		if (option && !option[1])
			argument = next_argument(argument, end);
	}
	return NULL;
}

static void read_arguments(int dir_fd, bool is_python, struct arena *arena, struct traits *traits)
{
	char text[ARGUMENT_BYTES_MAX];
	ssize_t size = file_read_start(dir_fd, "cmdline", text, sizeof(text));

	if (size <= 0)
		return;

	const char *end = text + size, *script = is_python ? python_script(text, end) : NULL;

	traits->title = arena_text(arena, text, strcspn(text, " "));
	if (script)
		traits->program = arena_text(arena, script, strlen(script));
	for (const char *argument = text, *next; argument; argument = next) {
		next = next_argument(argument, end);
		traits->spawned |= text_equal(argument, "--multiprocessing-fork");
		traits->tracks_resources |=
			text_starts_with(argument, "from multiprocessing.resource_tracker");
		traits->serves_forks |=
			strstr(argument, "from multiprocessing.forkserver import main") != NULL;
		/* Hydra's proxy has the address of mpiexec. */
		if (text_equal(argument, "--control-port") && next && !variables_is_loopback(next))
			traits->rendezvous = hash_text(0, next) | 1;
	}
}

/* Return: 0, -ENODATA if a title has been written over the block, or another negative errno. */
static int read_exec_block(int dir_fd, struct arena *arena, struct variables *variables)
{
	_cleanup_(freep) char *block = NULL;
	size_t size;
	int result = file_read(dir_fd, "environ", ENVIRON_BYTES_MAX, &block, &size);

	if (result)
		return result;
	if (size && !strchr(block, '='))
		return -ENODATA;
	for (const char *entry = block; entry; entry = next_argument(entry, block + size))
		variables_add(variables, arena, entry);
	return 0;
}

static void add_live_variables(struct loader *loader, bool has_exec_block, struct arena *arena,
			       struct traits *traits)
{
	const char **values = traits->variables.values;
	struct variables live;

	if (live_environ_read(loader, arena, &live))
		return;
	traits->readable = true;
	traits->late_rank = live.values[VAR_RANK] && !values[VAR_RANK];
	traits->is_lone_mpi =
		has_exec_block && live.values[VAR_PMIX_RANK] && !values[VAR_PMIX_RANK];
	/* A variable that the program has since removed still says how it was launched. */
	for (int name = 0; name < VAR_COUNT; name++)
		if (live.values[name])
			values[name] = live.values[name];
}

static const char *master_address(const struct variables *variables, struct arena *arena)
{
	const char *host = variables->values[VAR_MASTER_ADDR];
	const char *port = variables->values[VAR_MASTER_PORT];

	return host && port ? arena_printf(arena, "%s:%s", host, port) : NULL;
}

static void read_memory(const struct proc *proc, int dir_fd, bool is_searched, struct arena *arena,
			struct traits *traits)
{
	_cleanup_(target_destroyp) struct target *target = NULL;
	int result = read_exec_block(dir_fd, arena, &traits->variables);
	struct loader loader;

	traits->readable = !result;
	if ((result != -ENODATA && (result || !is_searched)) ||
	    target_create(proc->pid, proc->start_ticks, NULL, &target))
		return;
	loader_init(&loader, target);
	/* torchrun passes all that is needed at exec. */
	if (!traits->variables.values[VAR_TORCHELASTIC_RUN_ID])
		add_live_variables(&loader, !result, arena, traits);
	/* A rank's loader workers are many, and what they have is only a copy of the rank's group.
	 */
	if (is_searched && (!proc->forked || traits->communicates || !proc->parent ||
			    !proc->parent->traits->membership.stage))
		membership_read(&loader, master_address(&traits->variables, arena), arena,
				&traits->membership);
	/* A title may have been written over its arguments. */
	traits->spawned |= traits->membership.task && !proc->forked;
}

static void read_network(int dir_fd, struct traits *traits)
{
	const char *const *values = traits->variables.values;

	if (values[VAR_MASTER_ADDR] || values[VAR_JAX_COORDINATOR_ADDRESS] ||
	    traits->membership.address)
		traits->network = procfs_namespace(dir_fd, "ns/net");
}

static bool is_passed_over(const struct discover_options *options, uint32_t pid)
{
	for_each_item(passed, options->passed_over, options->passed_over_count)
		if (*passed == pid)
			return true;
	return false;
}

static void announce(const struct discover_options *options, uint32_t pid)
{
	if (options->announce)
		options->announce(options->context, pid);
}

bool proc_is_permitted(struct proc_table *table, const struct proc *proc,
		       const struct discover_options *options)
{
	if (options->uid != ANY_USER && options->uid != proc->uid)
		return false;
	if (!options->namespaces || !*options->namespaces)
		return true;

	const struct pod *pod = pods_find(&table->pods, proc->pid, &table->arena);

	return pod && namespaces_allow(options->namespaces, pod->namespace_name);
}

void traits_read(struct proc_table *table, struct proc *proc,
		 const struct discover_options *options, enum traits_depth depth)
{
	struct arena *arena = &table->arena;

	proc->traits = &unread;
	if (proc_is_zombie(proc) || !proc_is_permitted(table, proc, options))
		return;

	uint32_t tid = live_thread(proc);
	_cleanup_(closep) int dir_fd = procfs_open(tid);
	struct traits *traits = arena_new(arena, struct traits, 1);

	if (dir_fd < 0 || !traits)
		return;
	/* What root reads of a process that its own user may not read is for operators alone. */
	if (proc->uid && geteuid() == 0 && !process_belongs_to(dir_fd, proc->uid)) {
		if (options->uid != ANY_USER)
			return;
		proc->uid = 0;
	}
	*traits = unread;
	proc->traits = traits;
	traits->pod = pods_find(&table->pods, proc->pid, arena);
	traits->program = traits->executable = read_executable(dir_fd, arena);

	bool is_python = library_name_is(NAME_PYTHON_OBJECT, text_basename(traits->executable));

	bool is_searched = is_python && depth == TRAITS_ALL, has_threads = proc->thread_count > 1;

	bool is_passed = is_passed_over(options, proc->pid);

	if (is_searched && has_threads && (proc->forked || is_passed))
		read_thread_names(dir_fd, proc->pid, traits);
	if (is_passed)
		return;
	announce(options, proc->pid);
	if (is_python || text_equal(proc->name, "hydra_pmi_proxy"))
		read_arguments(dir_fd, is_python, arena, traits);
	read_memory(proc, dir_fd, is_searched, arena, traits);
	if (depth == TRAITS_ALL)
		read_network(dir_fd, traits);
	traits->pod = traits->pod ?: pods_find_from_inside(dir_fd, &traits->variables, arena);
	announce(options, 0);
	/* A group that is no copy has its threads, and there may be a hundred names to read. */
	traits->communicates |= !proc->forked && traits->membership.stage == MEMBERSHIP_FORMED &&
				text_equal(traits->membership.library, "torch");
	if (depth == TRAITS_ALL && has_threads && !traits->communicates &&
	    (is_python ? !proc->forked : !!traits->variables.values[VAR_RANK]))
		read_thread_names(dir_fd, proc->pid, traits);
}
