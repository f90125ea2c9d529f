// SPDX-License-Identifier: MIT
#include "node/discover/groups.h"

#include "base/hash.h"
#include "base/text.h"

struct group_search {
	struct proc_table *table;
	struct slot **slots;
	uint32_t count;
};

static const struct membership *membership_of(const struct proc *proc)
{
	return &proc->traits->membership;
}

/* A fork has a copy of its parent's group, but none of the group's threads. */
static bool is_member(const struct proc *proc)
{
	enum membership_stage stage = membership_of(proc)->stage;

	if (!proc->forked || proc->traits->communicates)
		return stage >= MEMBERSHIP_JOINING;
	return stage == MEMBERSHIP_JOINING ||
	       (stage == MEMBERSHIP_FORMED && proc->thread_count > 1 && proc->traits->late_rank);
}

static const char *port_or_path(const char *address)
{
	return variables_port(address) ?: address ?: "";
}

/* For a process and one above it, which may have different names for the store's host. */
static bool is_same_group(const struct membership *a, const struct membership *b)
{
	return a->size == b->size && text_equal(port_or_path(a->address), port_or_path(b->address));
}

static const struct proc *member_above(const struct proc *proc)
{
	do
		proc = proc->parent;
	while (proc && !is_member(proc));
	return proc;
}

/* A rank may start a server with a group of its own, which is then only that rank's child. */
static bool is_rank(const struct proc *proc)
{
	const struct proc *above = is_member(proc) ? member_above(proc) : NULL;
	const struct membership *own = membership_of(proc);

	if (!above)
		return is_member(proc);
	if (is_same_group(own, membership_of(above)))
		return own->rank != membership_of(above)->rank && is_rank(above);
	return membership_of(above)->size == 1 && own->size > 1 && is_rank(above);
}

static uint32_t count_ranks(const struct slot *slot)
{
	uint32_t count = 0;

	for (const struct proc *proc = slot->top; proc; proc = proc_next(proc, slot->top))
		count += proc->slot == slot && is_rank(proc);
	return count;
}

static bool is_local_file(const char *address)
{
	return text_starts_with(address, "/tmp/") || text_starts_with(address, "/var/tmp/") ||
	       text_starts_with(address, "/dev/shm/");
}

struct claim group_claim(struct proc_table *table, const struct proc *proc)
{
	const struct traits *traits = proc->traits;
	const struct membership *own = &traits->membership;
	struct launcher *launcher = arena_new(&table->arena, struct launcher, 1);
	struct claim claim = { launcher, .rank = own->rank, .size = own->size,
			       .is_from_group = true };
	bool is_ray = proc->parent && proc_is_one_of(proc->parent, "raylet");

	if (!launcher)
		return claim;
	/* The ranks of one group may have been started in several ways, so the key ignores how. */
	launcher->name = own->is_launcher ? own->library : "";
	launcher->programs = is_ray ? "raylet" : NULL;
	if (own->address) {
		claim.key = hash_address(0, own->address, traits);
		if (is_local_file(own->address))
			claim.key = hash_address(claim.key, "localhost", traits);
		claim.key = hash_namespace(hash_text(claim.key, own->run_id ?: ""), traits);
	}
	claim.key = claim_key(&claim, proc);
	launcher->name = is_ray ? "ray" : own->library;
	return claim;
}

static void add_slot(struct group_search *search, struct proc *proc, const struct claim *claim)
{
	struct slot *around = proc->slot;
	struct slot *slot = claim->launcher ? slots_claim(search->table, proc, claim) : NULL;

	if (!slot)
		return;
	arena_push(&search->table->arena, search->slots, search->count, slot);
	if (!around || around->claim.key == claim->key ||
	    (around->claim.is_from_group && around->main != proc &&
	     is_same_group(membership_of(around->main), membership_of(proc))))
		return;
	around->is_outer = true;
	/* What is left of a slot that the rank had to itself stands for nothing. */
	around->is_tool = around->top == proc;
}

static void place_rank(struct group_search *search, struct proc *proc)
{
	const struct membership *own = membership_of(proc);
	struct slot *slot = proc->slot;
	bool is_launched = slot && !slot->claim.is_from_group && !slot->is_tool;

	if (is_launched && own->size == 1 && slot->claim.size > 1)
		return;
	if (is_launched && !own->is_launcher && slot->claim.size == own->size &&
	    count_ranks(slot) == 1 && (!slot->is_outer || slot->main == proc)) {
		slot->main = proc;
		slot->is_overruled = slot->claim.rank != own->rank;
		slot->claim.rank = own->rank;
		return;
	}

	struct claim claim = group_claim(search->table, proc);

	add_slot(search, proc, &claim);
}

/* Workers that were started alike: by multiprocessing for one task, or else with a LOCAL_RANK. */
struct start {
	uint64_t task;
	uint32_t index;
};

static bool read_start(const struct proc *proc, struct start *ret)
{
	const struct traits *traits = proc->traits;

	*ret = (struct start){ traits->membership.task, traits->membership.index };
	return ret->task || (traits->title[0] && !proc->forked && !traits->spawned &&
			     variables_number(&traits->variables, VAR_LOCAL_RANK, &ret->index));
}

static bool has_group_slot(const struct proc *proc)
{
	return proc->slot && proc->slot->main == proc && proc->slot->claim.is_from_group;
}

/* What @peer's rank implies for the worker with @start. False if it contradicts @ret. */
static bool add_guess(const struct proc *peer, struct start start, struct claim *ret)
{
	struct start other;

	if (!has_group_slot(peer) || !read_start(peer, &other) || other.task != start.task)
		return true;

	struct claim claim = peer->slot->claim;

	claim.rank += start.index - other.index;
	if (start.index == other.index || claim.rank >= claim.size ||
	    (ret->launcher && (ret->key != claim.key || ret->rank != claim.rank)))
		return false;
	*ret = claim;
	return true;
}

/* A worker that has yet to join, or has left, has its place from those that were started alike. */
static void place_worker(struct group_search *search, struct proc *proc)
{
	struct claim claim = { 0 };
	struct start start;

	if (!proc->parent || is_member(proc) || !read_start(proc, &start))
		return;

	/* Some programs start their other ranks from the first. */
	bool is_clear = start.task || add_guess(proc->parent, start, &claim);

	for_each_child(sibling, proc->parent)
		is_clear = is_clear && add_guess(sibling, start, &claim);
	if (!claim.launcher && is_clear && membership_of(proc)->stage == MEMBERSHIP_PLANNED &&
	    !member_above(proc))
		claim = group_claim(search->table, proc);
	if (claim.launcher && is_clear)
		add_slot(search, proc, &claim);
}

void groups_apply(struct proc_table *table, struct slot ***slots, uint32_t *count)
{
	struct group_search search = { table, *slots, *count };

	for_each_proc(proc, table)
		if (is_rank(proc))
			place_rank(&search, proc);
	for_each_proc(proc, table)
		place_worker(&search, proc);
	*slots = search.slots;
	*count = search.count;
}

/* Until the group has formed, a rank that is missing may be one that has yet to come. */
static bool is_all_here(const struct membership *own)
{
	return own->address && own->stage == MEMBERSHIP_FORMED &&
	       (is_local_file(own->address) || variables_is_loopback(own->address));
}

struct rankset group_neighbours(const struct slot *slot, struct arena *arena)
{
	struct rankset ranks = { 0 };

	if (slot->claim.size <= SELECTION_PROCESSES_MAX && is_all_here(membership_of(slot->main)))
		for (uint32_t rank = 0; rank < slot->claim.size; rank++)
			rankset_append(&ranks, arena, rank);
	return ranks;
}
