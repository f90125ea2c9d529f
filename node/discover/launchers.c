// SPDX-License-Identifier: MIT
#include "node/discover/launchers.h"

#include <fcntl.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "node/discover/schedulers.h"

#define LOCAL_RANKS_MAX DISCOVER_SELECTED_MAX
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

#define TORCH_RANKS .rank = VAR_RANK, .size = { VAR_WORLD_SIZE }
#define TORCH_STORE VAR_MASTER_ADDR, VAR_MASTER_PORT

/* Where the tree does not show which launcher is inside which, the earlier row is the inner one. */
static const struct launcher launchers[] = {
	{
		.name = "torchrun",
		.programs = "pt_elastic torchrun torch.distributed.run torch.distributed.launch",
		.marker = VAR_TORCHELASTIC_RUN_ID,
		TORCH_RANKS,
		.local_size = VAR_LOCAL_WORLD_SIZE,
		.identity = { TORCH_STORE, VAR_TORCHELASTIC_RUN_ID },
		.place = place_block,
	},
	{
		.name = "deepspeed",
		.programs = "deepspeed.launcher.launch",
		.marker = VAR_CROSS_RANK,
		TORCH_RANKS,
		.local_size = VAR_LOCAL_SIZE,
		.identity = { TORCH_STORE },
		.place = place_block,
	},
	{
		.name = "ray",
		.programs = "raylet",
		.marker = VAR_RAY_RAYLET_PID,
		TORCH_RANKS,
		.local_size = VAR_LOCAL_WORLD_SIZE,
		.identity = { TORCH_STORE },
	},
	{
		.name = "mpirun",
		.programs = "mpirun mpiexec orterun orted prterun prted prte",
		.rank = VAR_OMPI_COMM_WORLD_RANK,
		.size = { VAR_OMPI_COMM_WORLD_SIZE },
		.local_size = VAR_OMPI_COMM_WORLD_LOCAL_SIZE,
		/* Open MPI 4's namespace is only a 16-bit hash, hence mpirun's address. */
		.identity = { VAR_PMIX_NAMESPACE, VAR_OMPI_MCA_orte_hnp_uri },
	},
	{
		.name = "mpiexec",
		.programs = "hydra_pmi_proxy mpiexec.hydra",
		.marker = VAR_MPI_LOCALNRANKS,
		.rank = VAR_PMI_RANK,
		.size = { VAR_PMI_SIZE },
		.local_size = VAR_MPI_LOCALNRANKS,
	},
	{
		.name = "jax",
		.rank = VAR_JAX_PROCESS_ID,
		.size = { VAR_JAX_NUM_PROCESSES },
		.identity = { VAR_JAX_COORDINATOR_ADDRESS },
		.is_echo = true,
	},
	{
		/* PyTorch's env:// variables, from a PyTorchJob, a script or the program itself. */
		.name = "env",
		.marker = VAR_WORLD_SIZE,
		TORCH_RANKS,
		.local_size = VAR_LOCAL_WORLD_SIZE,
		.identity = { TORCH_STORE },
		.place = place_if_loopback,
		.is_echo = true,
	},
	{
		.name = "pmix",
		.marker = VAR_PMIX_NAMESPACE,
		.rank = VAR_PMIX_RANK,
		.identity = { VAR_PMIX_NAMESPACE },
		.is_echo = true,
	},
	{
		.name = "srun",
		.programs = "slurmstepd",
		.marker = VAR_SLURM_STEP_ID,
		.rank = VAR_SLURM_PROCID,
		.size = { VAR_SLURM_STEP_NUM_TASKS, VAR_SLURM_NTASKS },
		.identity = { VAR_SLURM_CLUSTER_NAME, VAR_SLURM_JOB_ID, VAR_SLURM_STEP_ID },
		.place = place_slurm_tasks,
		.is_any_task = true,
	},
	{
		.name = "leaderworkerset",
		.rank = VAR_LWS_WORKER_INDEX,
		.size = { VAR_LWS_GROUP_SIZE },
		.identity = { VAR_LWS_LEADER_ADDRESS },
		.is_any_task = true,
	},
	{
		.name = "indexed-job",
		.marker = VAR_KUBERNETES_SERVICE_HOST,
		.rank = VAR_JOB_COMPLETION_INDEX,
		.size = { VAR_PET_NNODES },
		.identity = { VAR_HOSTNAME },
		.is_any_task = true,
	},
};
_Static_assert(ARRAY_SIZE(launchers) < CLAIMS_MAX, "a process may match every row, and a family");

static uint64_t mix_text(uint64_t key, const char *text)
{
	return XXH3_64bits_withSeed(text, strlen(text), key);
}

static uint64_t mix_number(uint64_t key, uint64_t number)
{
	return XXH3_64bits_withSeed(&number, sizeof(number), key);
}

/* For an identity that means something on this host only. */
static uint64_t mix_host(uint64_t key)
{
	char boot[64];

	file_read_start(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	return mix_text(key, boot);
}

static uint64_t key_from_variables(const struct launcher *launcher, const struct traits *traits)
{
	uint64_t key = 0;

	for_each_item(name, launcher->identity, ARRAY_SIZE(launcher->identity)) {
		const char *value = traits->variables.values[*name];
		char job[POD_NAME_MAX];

		/* Pods differ in their names, and agree in the job's name that is part of them. */
		if (*name == VAR_HOSTNAME)
			value = kubernetes_job(&traits->variables, job);
		if (!value)
			continue;
		key = mix_text(key, value);
		if (variables_is_loopback(value))
			key = mix_number(mix_host(key), traits->network);
	}
	return key ? mix_number(key, traits->pod_namespace) : 0;
}

uint64_t claim_key(const struct claim *claim, const struct proc *top)
{
	const struct proc *starter = claim->family_head ?: top->parent;
	uint64_t key = claim->key;

	if (!key && starter)
		key = starter->traits->rendezvous;
	if (!key)
		key = mix_number(mix_host(starter ? starter->pid : top->parent_pid),
				 starter ? starter->start_ticks : 0);
	return mix_number(mix_number(mix_text(key, claim->launcher->name), claim->size), top->uid);
}

static bool read_claim(const struct launcher *launcher, const struct traits *traits,
		       struct claim *ret)
{
	const struct variables *variables = &traits->variables;
	const char *marker = variables->values[launcher->marker];

	*ret = (struct claim){ .launcher = launcher };
	if ((launcher->marker && !marker) ||
	    !variables_number(variables, launcher->rank, &ret->rank))
		return false;
	if (launcher->marker == VAR_SLURM_STEP_ID &&
	    strtoul(marker, NULL, 10) >= SLURM_FIRST_SPECIAL_STEP)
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
