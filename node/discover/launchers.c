// SPDX-License-Identifier: MIT
#include "node/discover/launchers.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/hash.h"
#include "node/discover/schedulers.h"

#define LOCAL_RANKS_MAX SELECTION_PROCESSES_MAX
#define SLURM_FIRST_SPECIAL_STEP 0xfffffff0 /* the batch, extern and interactive steps */

static void place_range(const struct claim *claim, uint32_t first, uint32_t count,
			struct arena *arena, struct rankset *ret)
{
	if (count > LOCAL_RANKS_MAX || first + count > claim->size || claim->rank - first >= count)
		return;
	for (uint32_t rank = first; rank < first + count; rank++)
		rankset_append(ret, arena, rank);
}

/* For launchers that give each host a run of ranks. */
static void place_block(const struct claim *claim, const struct variables *variables,
			struct arena *arena, struct rankset *ret)
{
	uint32_t local_rank, count, node;

	if (!variables_number(variables, VAR_LOCAL_RANK, &local_rank) || local_rank > claim->rank ||
	    !variables_number(variables, claim->launcher->local_size, &count))
		return;
	/* With torchrun's --virtual-local-rank, every worker has a LOCAL_RANK of 0. */
	if (!local_rank && variables_number(variables, VAR_GROUP_RANK, &node) &&
	    claim->rank != (uint64_t)node * count)
		return;
	place_range(claim, claim->rank - local_rank, count, arena, ret);
}

static void place_if_loopback(const struct claim *claim, const struct variables *variables,
			      struct arena *arena, struct rankset *ret)
{
	if (variables_is_loopback(variables->values[VAR_MASTER_ADDR]) &&
	    !variables->values[claim->launcher->local_size])
		place_range(claim, 0, claim->size, arena, ret);
}

static void place_slurm_tasks(const struct claim *claim, const struct variables *variables,
			      struct arena *arena, struct rankset *ret)
{
	uint32_t ranks[LOCAL_RANKS_MAX], count = 0;
	char *end;

	for (const char *at = variables->values[VAR_SLURM_GTIDS]; at && count < ARRAY_SIZE(ranks);
	     at = *end == ',' ? end + 1 : NULL) {
		unsigned long rank = strtoul(at, &end, 10);

		if (end == at || rank >= claim->size)
			return;
		ranks[count++] = rank;
	}
	*ret = rankset_of(arena, ranks, count);
}

static bool is_ordinary_step(const struct variables *variables)
{
	return strtoul(variables->values[VAR_SLURM_STEP_ID], NULL, 10) < SLURM_FIRST_SPECIAL_STEP;
}

static const struct launcher launchers[] = {
#define VARIABLE(name)
#define LAUNCHER(...) { __VA_ARGS__ },
#include "node/discover/launcher_table.inc"
};
_Static_assert(ARRAY_SIZE(launchers) <= CLAIMS_MAX, "a process may match every row");

/* For an identity that means something on this host only. */
static uint64_t hash_host(uint64_t key)
{
	char boot[64];

	file_read_start(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	return hash_text(key, boot);
}

uint64_t hash_address(uint64_t key, const char *address, const struct traits *traits)
{
	if (!variables_is_loopback(address))
		return hash_text(key, address);

	/* Loopback has several names, so only the port counts. */
	key = hash_text(key, variables_port(address) ?: "");
	return hash_number(hash_host(key), traits->network);
}

uint64_t hash_namespace(uint64_t key, const struct traits *traits)
{
	const char *name = traits->pod ? traits->pod->namespace_name : "";

	return hash_number(key, *name ? hash_text(0, name) : 0);
}

static uint64_t key_from_variables(const struct launcher *launcher, const struct traits *traits)
{
	uint64_t key = 0;

	for_each_item(name, launcher->identity, ARRAY_SIZE(launcher->identity)) {
		const char *value = traits->variables.values[*name];
		char job[POD_NAME_MAX];

		/* Pods differ in their names, and agree in the job's name that is part of them. */
		if (*name == VAR_HOSTNAME)
			value = kubernetes_job(traits, job);
		if (value)
			key = hash_address(key, value, traits);
	}
	return key ? hash_namespace(key, traits) : 0;
}

uint64_t claim_key(const struct claim *claim, const struct proc *top)
{
	const struct proc *starter = top->parent;
	uint64_t key = claim->key;

	if (!key && starter)
		key = starter->traits->rendezvous;
	if (!key)
		key = hash_number(hash_host(starter ? starter->pid : top->parent_pid),
				  starter ? starter->start_ticks : 0);
	return hash_number(hash_number(hash_text(key, claim->launcher->name), claim->size),
			   top->uid);
}

static bool read_claim(const struct launcher *launcher, const struct traits *traits,
		       struct claim *ret)
{
	const struct variables *variables = &traits->variables;

	*ret = (struct claim){ .launcher = launcher };
	if ((launcher->marker && !variables->values[launcher->marker]) ||
	    !variables_number(variables, launcher->rank, &ret->rank))
		return false;
	if (launcher->accepts && !launcher->accepts(variables))
		return false;
	if (!variables_number(variables, launcher->size[0], &ret->size))
		variables_number(variables, launcher->size[1], &ret->size);
	if (ret->rank >= (ret->size ?: RANKS_MAX))
		return false;
	ret->key = key_from_variables(launcher, traits);
	return true;
}

static bool is_echo(const struct claim *claim, const struct claim *all, uint32_t count)
{
	for_each_item(other, all, count)
		if (claim->launcher->is_echo && (!other->launcher->is_echo || other < claim) &&
		    claim->rank == other->rank && (!claim->size || claim->size == other->size))
			return true;
	return false;
}

uint32_t launchers_claims(const struct proc *proc, struct claim ret[CLAIMS_MAX])
{
	struct claim all[CLAIMS_MAX];
	uint32_t count = 0, kept = 0;

	for_each_item(launcher, launchers, ARRAY_SIZE(launchers))
		count += read_claim(launcher, proc->traits, &all[count]);
	for_each_item(claim, all, count)
		if (!is_echo(claim, all, count))
			ret[kept++] = *claim;
	return kept;
}

bool launchers_include(const struct proc *proc)
{
	for_each_item(launcher, launchers, ARRAY_SIZE(launchers))
		if (launcher->programs && proc_is_one_of(proc, launcher->programs))
			return true;
	return false;
}

struct rankset claim_neighbours(const struct claim *claim, const struct proc *proc,
				struct arena *arena)
{
	const struct variables *variables = &proc->traits->variables;
	struct rankset ranks = { 0 };
	uint32_t local_size;

	if (variables_number(variables, claim->launcher->local_size, &local_size) &&
	    local_size == claim->size)
		place_range(claim, 0, claim->size, arena, &ranks);
	else if (claim->launcher->place)
		claim->launcher->place(claim, variables, arena, &ranks);
	return ranks;
}
