// SPDX-License-Identifier: MIT
#include "node/discover/discover.h"

#include "base/array.h"
#include "base/text.h"
#include "node/discover/jobs.h"
#include "node/discover/schedulers.h"

#define JOBS_NAMED_MAX 8 /* in an error */
#define RANK_MAP_REMEDY "give the ranks with --rank-map"

/* One call's inputs and working memory. */
struct discovery {
	const struct discover_options *options;
	struct arena *arena; /* the caller's */
	struct error *err;
	struct proc_table table;
	struct local_job **jobs;
	uint32_t job_count;
	struct selection selection;
	bool skipped_other_user;
	bool is_cut; /* SELECTION_PROCESSES_MAX was reached */
};

static void search_deinit(struct discovery *search)
{
	table_deinit(&search->table);
}

static int check_memory(const struct discovery *search)
{
	if (search->arena->failed || search->table.arena.failed)
		return error_set(search->err, -ENOMEM, "cannot list this host's jobs");
	return 0;
}

static int find_jobs(struct discovery *search)
{
	int result = table_scan(&search->table, search->err);

	if (result)
		return result;
	for_each_proc(proc, &search->table)
		traits_read(&search->table, proc, search->options, TRAITS_ALL);
	search->jobs = jobs_find(&search->table, search->options->owners, &search->job_count);
	return check_memory(search);
}

static const char *copy_text(struct discovery *search, const char *text)
{
	return arena_printf(search->arena, "%s", text ?: "");
}

/* A worker of Python's multiprocessing runs its parent's script. */
static const char *program_of(const struct proc *proc)
{
	while (proc->traits->spawned && proc->parent && proc->parent->traits &&
	       proc->parent->traits->title[0])
		proc = proc->parent;
	return proc->traits->program[0] ? proc->traits->program : proc->name;
}

/* One ID may also cover a monitoring step, or what an earlier run left behind. */
static int liveliness(const struct local_job *job)
{
	return 2 * job->launcher_alive + job->communicates;
}

/* True if @job has a rank below @top. If no job has, true if @top is one of its processes. */
static bool is_job_of(const struct discovery *search, const struct local_job *job,
		      const struct proc *top)
{
	bool has_any = false;

	for_each_item(other, search->jobs, top ? search->job_count : 0) {
		for_each_item(rank, (*other)->ranks, (*other)->rank_count) {
			if (!proc_is_within((*rank)->main, top))
				continue;
			if (*other == job)
				return true;
			has_any = true;
		}
	}
	return top && !has_any && top->slot && top->slot->job == job;
}

int discover_jobs(const struct discover_options *options, uint32_t pid, struct arena *arena,
		  struct error *err, struct found_job **ret, uint32_t *ret_count)
{
	_cleanup_(search_deinit) struct discovery search = {
		.options = options, .arena = arena, .err = err, .table = TABLE_INIT
	};
	int result = find_jobs(&search);

	if (result)
		return result;

	struct found_job *found = arena_new(arena, struct found_job, search.job_count);

	*ret = found;
	*ret_count = 0;
	for (uint32_t i = 0; found && i < search.job_count; i++) {
		const struct local_job *job = search.jobs[i];

		if (pid && !is_job_of(&search, job, table_find(&search.table, pid)))
			continue;
		codec_copy(&job_codec, &job->job, arena, &found->job);
		found->program = copy_text(&search, program_of(job->ranks[0]->main));
		found->liveliness = liveliness(job);
		found->launcher_pid = job->launcher ? job->launcher->pid : 0;
		for_each_item(rank, job->ranks, job->rank_count)
			rankset_append(&found->ranks, arena, (*rank)->claim.rank);
		found++;
		++*ret_count;
	}
	return check_memory(&search);
}

static void add_gap(struct discovery *search, const char *what, const char *remedy)
{
	struct host *host = &search->selection.host;

	arena_push(search->arena, host->gaps, host->gap_count, (struct gap){ what, remedy });
}

static bool is_permitted(struct discovery *search, const struct proc *proc)
{
	return proc_is_permitted(&search->table, proc, search->options);
}

static void add_process(struct discovery *search, struct proc *proc, enum process_role role,
			uint32_t rank)
{
	struct selection *selection = &search->selection;
	struct process *process;

	if (!is_permitted(search, proc)) {
		search->skipped_other_user = true;
		return;
	}
	if (selection->process_count == SELECTION_PROCESSES_MAX) {
		search->is_cut = true;
		return;
	}
	if (!proc->traits)
		traits_read(&search->table, proc, search->options, TRAITS_PROGRAM);
	process = arena_append(search->arena, selection->processes, selection->process_count);
	if (!process)
		return;

	const struct pod *pod = proc->traits->pod;

	if (pod && !selection->job.pod_namespace)
		selection->job.pod_namespace = copy_text(search, pod->namespace_name);
	*process = (struct process){
		.name = copy_text(search, proc->name),
		.program = copy_text(search, program_of(proc)),
		.pod = copy_text(search, pod ? pod->name : ""),
		.container = copy_text(search, pod ? pod->container : ""),
		.pod_uid = copy_text(search, pod ? pod->uid : ""),
		.start_ticks = proc->start_ticks,
		.pid = proc->pid,
		.parent_pid = proc->parent_pid,
		.uid = proc->uid,
		.rank = rank,
		.role = role,
	};
}

/* Not a zombie, and not hangdx itself, which a job's own watchdog may have started. */
static bool is_worth_adding(const struct proc *proc)
{
	return !proc_is_zombie(proc) && !text_starts_with(proc->name, "hangdx");
}

static void add_fault(struct discovery *search, const struct gap *fault)
{
	if (fault->what)
		add_gap(search, copy_text(search, fault->what), copy_text(search, fault->remedy));
}

static void select_job(struct discovery *search, const struct local_job *job)
{
	struct host *host = &search->selection.host;

	codec_copy(&job_codec, &job->job, search->arena, &search->selection.job);
	codec_copy(&rankset_codec, &job->placed, search->arena, &host->ranks);
	host->launcher_alive = job->launcher_alive;
	host->fully_scanned = !job->doubt;
	if (job->doubt)
		add_gap(search, "ranks: the launcher has a child whose rank could not be read",
			RANK_MAP_REMEDY);
	add_fault(search, &job->setting_faults.patience);
	add_fault(search, &job->setting_faults.watch);

	for_each_item(rank, job->ranks, job->rank_count)
		add_process(search, (*rank)->main, PROCESS_RANK, (*rank)->claim.rank);
	for_each_item(relative, job->relatives, job->relative_count)
		if (is_worth_adding(relative->proc) && is_permitted(search, relative->proc))
			add_process(search, relative->proc, relative->role, 0);
	for_each_proc(proc, &search->table) {
		const struct slot *slot = proc->slot;

		if (!slot || slot->job != job || !is_worth_adding(proc))
			continue;
		if (slot->role != PROCESS_RANK)
			add_process(search, proc, slot->role, slot->claim.rank);
		else if (!proc_is_within(slot->main, proc)) /* neither the rank nor its wrapper */
			add_process(search, proc, PROCESS_CHILD, slot->claim.rank);
	}
}

/* As in "81234 (torchrun-1f0c22d7, train.py), ...". */
static const char *list_jobs(struct discovery *search, struct local_job **jobs, uint32_t count)
{
	struct arena *arena = &search->table.arena;
	const char *text = "";

	for (uint32_t i = 0; i < count; i++) {
		const struct job *job = &jobs[i]->job;
		bool has_id = !text_equal(job->id, job->name);

		if (i == JOBS_NAMED_MAX)
			return arena_printf(arena, "%s and %u more", text, count - i);
		text = arena_printf(arena, "%s%s%s (%s%s%s)", text, i ? ", " : "",
				    job_title(job, arena), has_id ? job->name : "",
				    has_id ? ", " : "",
				    text_basename(program_of(jobs[i]->ranks[0]->main)));
	}
	return text;
}

static int select_one(struct discovery *search, struct local_job **fitting, uint32_t count,
		      bool prefer_lively)
{
	const struct local_job *best = fitting[0];
	bool is_tied = false, has_two_users = false;

	for (uint32_t i = 1; i < count; i++) {
		int order = prefer_lively ? liveliness(fitting[i]) - liveliness(best) : 0;

		has_two_users |= !job_has_same_user(&fitting[i]->job, &best->job);
		if (order > 0)
			best = fitting[i];
		if (order >= 0)
			is_tied = !order;
	}
	if (!is_tied && !has_two_users) {
		select_job(search, best);
		return 0;
	}
	error_say(search->err, -ENOTUNIQ, "%u jobs fit: %s", count,
		  list_jobs(search, fitting, count));
	error_remedy(search->err, "choose one by its name, as in --job %s", best->job.name);
	return -ENOTUNIQ;
}

static int refuse_unknown_job(struct discovery *search, const char *wanted)
{
	if (search->job_count) {
		error_say(search->err, -ENOENT, "there is no job %s; the jobs here are %s", wanted,
			  list_jobs(search, search->jobs, search->job_count));
		error_remedy(search->err, "`hangdx jobs` says more about each");
	} else {
		error_say(search->err, -ENOENT, "there is no job %s%son this host", wanted,
			  wanted[0] ? " or any other " : "");
		error_remedy(search->err, "run as the job's user or as root; for a launcher that "
					  "is not known, use --pid or --rank-map");
	}
	return -ENOENT;
}

static int select_by_name(struct discovery *search, const char *wanted)
{
	struct local_job **fitting =
		arena_new(&search->table.arena, struct local_job *, search->job_count);
	uint32_t count = 0;

	for (uint32_t i = 0; fitting && i < search->job_count; i++)
		if (!wanted[0] || job_answers_to(&search->jobs[i]->job, wanted))
			fitting[count++] = search->jobs[i];
	return count ? select_one(search, fitting, count, wanted[0])
		     : refuse_unknown_job(search, wanted);
}

static int select_process(struct discovery *search, uint32_t pid, struct proc *ret)
{
	int result = proc_read(pid, &search->table.arena, ret);

	if (result == -EINVAL) {
		error_say(search->err, -ESRCH, "%u is a thread, not a process", pid);
		error_remedy(search->err, "give the Tgid from /proc/%u/status", pid);
		return -ESRCH;
	}
	if (result)
		return error_say(search->err, -ESRCH, "there is no process %u", pid);
	if (!is_permitted(search, ret) &&
	    (search->options->uid == ANY_USER || search->options->uid == ret->uid))
		return error_say(search->err, -EPERM, "process %u is in no pod of namespace %s",
				 pid, search->options->namespaces);
	if (!is_permitted(search, ret)) {
		error_say(search->err, -EPERM, "process %u belongs to another user (UID %u)", pid,
			  ret->uid);
		error_remedy(search->err, "ask as that user or as root");
		return -EPERM;
	}
	search->selection.job.uid = ret->uid;
	return 0;
}

static void select_tree(struct discovery *search, struct proc *asked)
{
	struct proc *top = table_find(&search->table, asked->pid) ?: asked;

	for (struct proc *proc = top; proc; proc = proc_next(proc, top))
		if (proc == top || is_worth_adding(proc))
			add_process(search, proc, PROCESS_PLAIN, 0);
}

static int select_by_launcher(struct discovery *search, struct proc *asked)
{
	struct local_job **fitting =
		arena_new(&search->table.arena, struct local_job *, search->job_count);
	const struct proc *top = table_find(&search->table, asked->pid);
	uint32_t count = 0;

	for (uint32_t i = 0; top && fitting && i < search->job_count; i++)
		if (is_job_of(search, search->jobs[i], top))
			fitting[count++] = search->jobs[i];
	if (count)
		return select_one(search, fitting, count, false);
	select_tree(search, asked);
	return 0;
}

static int select_by_pid(struct discovery *search, const struct selector *selector)
{
	struct proc asked;
	int result = select_process(search, selector->pid, &asked);

	if (!result && selector->kind == SELECT_LAUNCHER)
		return find_jobs(search) ?: select_by_launcher(search, &asked);
	if (!result && selector->kind == SELECT_TREE)
		result = table_scan(&search->table, search->err);
	if (!result)
		select_tree(search, &asked);
	return result;
}

static int compare_entries(const void *a, const void *b)
{
	return array_order(((const struct rank_map_entry *)a)->rank,
			   ((const struct rank_map_entry *)b)->rank);
}

/* With no launcher to ask, a mapped process that is absent is never said to have exited. */
static void select_mapped(struct discovery *search, const struct rank_map_entry *entries,
			  uint32_t count)
{
	struct selection *selection = &search->selection;

	for_each_item(entry, entries, count) {
		struct proc *proc = table_find(&search->table, entry->pid);

		rankset_append(&selection->host.ranks, search->arena, entry->rank);
		if (!proc || proc_is_zombie(proc) || !is_permitted(search, proc) || proc->slot)
			continue;
		proc->slot = arena_new(&search->table.arena, struct slot, 1);
		if (proc->slot)
			*proc->slot = (struct slot){ .claim.rank = entry->rank };
		selection->job.uid = proc->uid;
		add_process(search, proc, PROCESS_RANK, entry->rank);
	}
	selection->host.fully_scanned = selection->process_count == count;
	if (selection->process_count < count)
		add_gap(search,
			"ranks: a process in the rank map does not exist or is another user's",
			"check the map's hosts and PIDs, which are those outside any container");

	for_each_proc(proc, &search->table) {
		if (proc->slot || !proc->parent || !proc->parent->slot)
			continue;
		proc->slot = proc->parent->slot;
		if (is_worth_adding(proc))
			add_process(search, proc, PROCESS_CHILD, proc->slot->claim.rank);
	}
}

static int select_by_map(struct discovery *search, const struct rank_map *map, const char *host)
{
	struct rank_map_entry *entries = NULL;
	struct job *job = &search->selection.job;
	uint32_t count = 0;

	for_each_item(entry, map->entries, map->entry_count) {
		if (entry->rank >= map->world_size || map->world_size > RANKS_MAX)
			return error_say(search->err, -EINVAL, "the rank map has rank %u of %u",
					 entry->rank, map->world_size);
		if (rank_map_entry_is_on(entry, host))
			arena_push(&search->table.arena, entries, count, *entry);
	}
	if (!count) {
		error_say(search->err, -ENOENT, "the rank map has no rank on %s", host);
		error_remedy(search->err, "reach other hosts with --via or --coordinator");
		return -ENOENT;
	}
	array_sort(entries, count, compare_entries);
	job->id = job->name = "rank-map";
	job->world_size = map->world_size;

	int result = table_scan(&search->table, search->err);

	if (result)
		return result;
	select_mapped(search, entries, count);
	if (!search->selection.process_count)
		return error_say(search->err, -ESRCH,
				 "each process that the rank map puts on %s, such as %u, has ended "
				 "or is another user's",
				 host, entries[0].pid);
	return 0;
}

int discover_select(const struct discover_options *options, const struct selector *selector,
		    struct arena *arena, struct error *err, struct selection *ret)
{
	_cleanup_(search_deinit) struct discovery search = {
		.options = options,
		.arena = arena,
		.err = err,
		.table = TABLE_INIT,
		.selection = { .job = { .id = "", .name = "", .launcher = "" }, .host.name = "" },
	};
	int result;

	if (selector->kind == SELECT_JOB)
		result = find_jobs(&search) ?: select_by_name(&search, selector->job ?: "");
	else if (selector->kind == SELECT_RANK_MAP)
		result = select_by_map(&search, selector->rank_map, selector->host_name ?: "");
	else
		result = select_by_pid(&search, selector);
	if (search.skipped_other_user)
		add_gap(&search, "processes: a child that is another user's is left out",
			"ask an operator to take the snapshot");
	if (search.is_cut) {
		search.selection.host.fully_scanned = false;
		add_gap(&search,
			arena_printf(arena, "processes: only the first %d of a host are read",
				     SELECTION_PROCESSES_MAX),
			"");
	}
	*ret = search.selection;
	return check_memory(&search) ?: result;
}
