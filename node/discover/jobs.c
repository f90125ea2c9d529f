// SPDX-License-Identifier: MIT
#include "node/discover/jobs.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/text.h"
#include "node/discover/first_node.h"
#include "node/discover/groups.h"
#include "node/discover/schedulers.h"

/* What a launcher starts to reach other hosts or to serve its ranks. */
#define LAUNCHER_HELPERS "ssh rsh srun slurmstepd"

/* The slots with one key, by rank and then with the likeliest first. */
struct group {
	struct slot **slots;
	uint32_t count;
};

#define for_each_slot(item, group)                                                     \
	for (struct slot **item##_at = (group)->slots, *item;                          \
	     item##_at < (group)->slots + (group)->count && (item = *item##_at, true); \
	     item##_at++)

static int compare_slots(const void *left, const void *right)
{
	const struct slot *a = *(struct slot *const *)left, *b = *(struct slot *const *)right;

	return array_order(a->claim.key, b->claim.key) ?:
	       array_order(a->claim.rank, b->claim.rank) ?:
	       array_order(b->is_outer, a->is_outer) ?:
	       array_order(b->main->traits->communicates, a->main->traits->communicates) ?:
	       array_order(b->origin, a->origin) ?: proc_order(a->top, b->top);
}

static struct group next_group(struct slot **slots, uint32_t count, uint32_t at)
{
	struct group group = { slots + at, 1 };

	while (at + group.count < count &&
	       slots[at + group.count]->claim.key == slots[at]->claim.key)
		group.count++;
	return group;
}

/* Beside a known launcher, any other parent has only adopted its child. */
static void settle_origins(const struct group *group)
{
	enum slot_origin best = ORIGIN_ADOPTED;

	for_each_slot(slot, group)
		best = MAX(best, slot->origin);
	for_each_slot(slot, group) {
		if (slot->origin == best)
			continue;
		slot->origin = ORIGIN_ADOPTED;
		slot->launcher = NULL;
	}
}

static struct rankset neighbours(const struct slot *slot, struct arena *arena)
{
	if (slot->claim.is_from_group)
		return group_neighbours(slot, arena);
	return slot->is_overruled ? (struct rankset){ 0 }
				  : claim_neighbours(&slot->claim, slot->top, arena);
}

static bool is_same_attempt(const struct slot *a, const struct slot *b)
{
	return text_equal(a->top->traits->variables.values[VAR_TORCHELASTIC_RESTART_COUNT] ?: "",
			  b->top->traits->variables.values[VAR_TORCHELASTIC_RESTART_COUNT] ?: "");
}

/* People reuse IDs and ports, so what an earlier run or attempt left behind has the same key. */
static void set_leftovers_apart(const struct group *group, struct arena *arena)
{
	const struct proc *launcher = NULL;
	uint64_t key = group->slots[0]->claim.key;

	for_each_slot(current, group) {
		if (current->origin != ORIGIN_LAUNCHER || current->launcher == launcher)
			continue;
		launcher = current->launcher;

		struct rankset ranks = neighbours(current, arena);

		for_each_slot(slot, group)
			if (slot->origin == ORIGIN_ADOPTED &&
			    (slot->claim.rank == current->claim.rank ||
			     rankset_contains(&ranks, slot->claim.rank)) &&
			    (proc_order(slot->top, launcher) < 0 ||
			     !is_same_attempt(slot, current)))
				slot->claim.key = ~key;
	}
}

/* The ranks of the slots themselves and their neighbours; or only those of living launchers. */
static struct rankset placed_ranks(const struct group *group, bool only_launched,
				   struct arena *arena)
{
	uint32_t *ranks = NULL, count = 0;
	struct rankset last = { 0 };

	for_each_slot(slot, group) {
		if (slot->is_outer || rankset_contains(&last, slot->claim.rank) ||
		    (only_launched && slot->origin == ORIGIN_ADOPTED))
			continue;
		last = neighbours(slot, arena);
		arena_push(arena, ranks, count, slot->claim.rank);
		for_each_item(range, last.ranges, last.range_count)
			for (uint32_t rank = range->first; rank <= range->last; rank++)
				arena_push(arena, ranks, count, rank);
	}
	return rankset_of(arena, ranks, count);
}

static bool is_orphan(const struct slot *slot, const struct rankset *launched)
{
	return slot->origin == ORIGIN_ADOPTED && !slot->main->traits->communicates &&
	       (slot->is_remnant ||
		(slot->claim.launcher->programs && rankset_contains(launched, slot->claim.rank)));
}

static void add_rank(struct local_job *job, struct slot *slot, struct arena *arena)
{
	arena_push(arena, job->ranks, job->rank_count, slot);
	slot->role = PROCESS_RANK;
}

static void assign_roles(struct local_job *job, const struct group *group, struct arena *arena)
{
	struct rankset launched = placed_ranks(group, true, arena);
	const struct slot *first = NULL;

	for_each_slot(slot, group) {
		if (!first || first->claim.rank != slot->claim.rank || first->is_tool)
			first = slot;
		/* A shell entered in a launcher's pod has the pod's variables too. */
		if (first->is_outer || slot->is_tool)
			continue;
		slot->job = job;
		if (slot != first)
			slot->role = first->role == PROCESS_RANK ? PROCESS_CHILD : PROCESS_ORPHAN;
		else if (is_orphan(slot, &launched))
			slot->role = PROCESS_ORPHAN;
		else
			add_rank(job, slot, arena);
	}
}

/* True if @child of the launcher of @rank may be a rank that its variables do not give away. */
static bool may_be_rank(const struct proc *child, const struct slot *rank)
{
	if (proc_is_zombie(child) || (child->slot && child->slot->job == rank->job) ||
	    proc_is_one_of(child, LAUNCHER_HELPERS) || child->traits->tracks_resources)
		return false;
	/* A script or a shell has other children too; those that run what a rank does count. */
	return !child->traits->readable ||
	       text_equal(child->traits->executable, rank->top->traits->executable) ||
	       rank->origin == ORIGIN_LAUNCHER;
}

/* Return: how many children of the job's launchers may be ranks. @ret is one of them. */
static uint32_t find_doubts(const struct local_job *job, struct proc **ret)
{
	const struct proc *launcher = NULL;
	uint32_t count = 0;

	for_each_item(rank, job->ranks, job->rank_count) {
		if (!(*rank)->launcher || (*rank)->launcher == launcher)
			continue;
		launcher = (*rank)->launcher;
		for_each_child(child, launcher) {
			if (may_be_rank(child, *rank)) {
				*ret = child;
				count++;
			}
		}
	}
	return count;
}

static uint32_t first_missing_rank(const struct local_job *job)
{
	uint32_t at = 0;

	for_each_item(range, job->placed.ranges, job->placed.range_count)
		for (uint32_t rank = range->first; rank <= range->last; rank++)
			if (at == job->rank_count || job->ranks[at++]->claim.rank != rank)
				return rank;
	return RANKS_MAX;
}

/* If one rank is missing and the launcher has one child that cannot be read, that is the rank. */
static void account_for_missing(struct proc_table *table, struct local_job *job)
{
	uint32_t missing = rankset_size(&job->placed) - job->rank_count;
	struct slot like = *job->ranks[0], *slot;
	struct proc *doubt = NULL;
	uint32_t doubts = find_doubts(job, &doubt);

	if (!doubt ||
	    (!missing && (doubt->traits->readable || neighbours(&like, &table->arena).range_count)))
		return;
	if (missing != 1 || doubts != 1 || like.origin != ORIGIN_LAUNCHER ||
	    doubt->traits->readable || doubt->uid != like.top->uid) {
		job->doubt = doubt;
		return;
	}
	like.claim.rank = first_missing_rank(job);
	like.launcher = doubt->parent;
	slot = slots_adopt(table, doubt, &like);
	if (slot)
		add_rank(job, slot, &table->arena);
	array_sort(job->ranks, job->rank_count, compare_slots);
}

static const char *name_of(const char *launcher, uint64_t key, struct arena *arena)
{
	return arena_printf(arena, "%s-%08x", launcher, (uint32_t)key);
}

static void add_other_nodes(struct proc_table *table, struct local_job *local)
{
	struct job *job = &local->job;

	if (local->rank_count >= job->world_size)
		return;

	struct first_node_keys others = first_node_keys(table, local->ranks, local->rank_count);

	if (!others.has_other_hosts)
		return;
	for_each_item(key, &others.keys[0], others.count)
		job_add_id(job, &table->arena, name_of(job->launcher, *key, &table->arena));
	/* A loopback address was taken to mean that all ranks are here. */
	if (rankset_size(&local->placed) < job->world_size)
		return;
	local->placed = (struct rankset){ 0 };
	for_each_item(rank, local->ranks, local->rank_count)
		rankset_append(&local->placed, &table->arena, (*rank)->claim.rank);
}

static void describe(struct local_job *job, struct pod_owners *owners, struct arena *arena)
{
	const struct slot *first = job->ranks[0];
	const struct membership *own = &first->main->traits->membership;
	const char *launcher = first->claim.launcher->name;

	job->job = (struct job){
		.id = "",
		.name = name_of(launcher, first->claim.key, arena),
		.launcher = launcher,
		.uid = first->top->uid,
		.world_size = first->claim.size,
	};
	job->oldest = first->top;
	job->launcher_alive = true;
	for_each_item(rank, job->ranks, job->rank_count) {
		const struct slot *slot = *rank;

		pods_find_owner(owners, slot->top->traits->pod, arena);
		schedulers_name_job(slot->top->traits, arena, &job->job);
		job_settings_add(&slot->main->traits->variables, arena, &job->job,
				 &job->setting_faults);
		job->launcher = job->launcher ?: slot->launcher;
		/* Ranks started from several shells have no launcher to speak for them. */
		job->launcher_alive &= slot->origin == ORIGIN_LAUNCHER ||
				       (slot->origin == ORIGIN_PARENT &&
					(slot->top->parent_pid == first->top->parent_pid ||
					 slot->top->parent == first->main));
		job->communicates |= slot->main->traits->communicates;
		if (proc_order(slot->top, job->oldest) < 0)
			job->oldest = slot->top;
	}
	if (own->is_launcher) {
		job->job.is_forming = true;
		job->job.joined_count = own->joined_count;
		if (own->run_id && !text_equal(own->run_id, "none"))
			job_add_id(&job->job, arena, own->run_id);
	}
	if (!job->job.id[0])
		job->job.id = job->job.name;
}

static struct local_job *make_job(struct proc_table *table, const struct group *group,
				  struct pod_owners *owners)
{
	struct local_job *job = arena_new(&table->arena, struct local_job, 1);

	if (!job)
		return NULL;
	assign_roles(job, group, &table->arena);
	if (!job->rank_count) {
		for_each_slot(slot, group)
			slot->job = NULL;
		return NULL;
	}
	job->placed = placed_ranks(group, false, &table->arena);
	describe(job, owners, &table->arena);
	add_other_nodes(table, job);
	account_for_missing(table, job);
	return job;
}

static bool share_a_rank(const struct group *a, const struct group *b)
{
	for_each_slot(one, a)
		for_each_slot(other, b)
			if (one->claim.rank == other->claim.rank)
				return true;
	return false;
}

/* Ranks that call their store "localhost" join those on this host that call it by name. */
static void join_by_name(struct proc_table *table, const struct group *group, struct slot **slots,
			 uint32_t count)
{
	if (group->count == count || group->count >= group->slots[0]->claim.size)
		return;

	struct first_node_keys named = first_node_keys(table, group->slots, group->count);
	struct group other;

	for (uint32_t at = 0; named.count && at < count; at += other.count) {
		other = next_group(slots, count, at);
		for_each_item(key, &named.keys[0], named.count)
			if (*key == slots[at]->claim.key && !share_a_rank(group, &other))
				for_each_slot(slot, group)
					slot->claim.key = *key;
	}
}

static int compare_jobs(const void *a, const void *b)
{
	return proc_order((*(struct local_job *const *)a)->oldest,
			  (*(struct local_job *const *)b)->oldest);
}

struct local_job **jobs_find(struct proc_table *table, struct pod_owners *owners,
			     uint32_t *ret_count)
{
	struct local_job **jobs = NULL, *job;
	uint32_t slot_count, count = 0;
	struct slot **slots = slots_build(table, &slot_count);
	struct group group;

	groups_apply(table, &slots, &slot_count);
	array_sort(slots, slot_count, compare_slots);
	for (uint32_t at = 0; at < slot_count; at += group.count) {
		group = next_group(slots, slot_count, at);
		join_by_name(table, &group, slots, slot_count);
	}
	array_sort(slots, slot_count, compare_slots);
	for (uint32_t at = 0; at < slot_count; at += group.count) {
		group = next_group(slots, slot_count, at);
		settle_origins(&group);
		set_leftovers_apart(&group, &table->arena);
	}
	array_sort(slots, slot_count, compare_slots);
	for (uint32_t at = 0; at < slot_count; at += group.count) {
		group = next_group(slots, slot_count, at);
		job = make_job(table, &group, owners);
		if (job)
			arena_push(&table->arena, jobs, count, job);
	}
	for_each_item(each, jobs, count)
		(*each)->relatives = relatives_find(table, (*each)->ranks, (*each)->rank_count,
						    &(*each)->relative_count);
	array_sort(jobs, count, compare_jobs);
	*ret_count = count;
	return jobs;
}
