/* SPDX-License-Identifier: MIT */
/* The launchers' variables. No other value is kept from a process's environment. */
#pragma once

#include "base/arena.h"

#define VARIABLE_VALUE_MAX 4096 /* a longer value counts as not set */

/* clang-format off */
#define LAUNCHER_VARIABLES(X) \
	X(RANK) X(WORLD_SIZE) X(LOCAL_RANK) X(LOCAL_WORLD_SIZE) X(MASTER_ADDR) X(MASTER_PORT) \
	X(TORCHELASTIC_RUN_ID) X(TORCHELASTIC_RESTART_COUNT) X(GROUP_RANK) X(GROUP_WORLD_SIZE) \
	X(CROSS_RANK) X(LOCAL_SIZE) \
	X(RAY_RAYLET_PID) X(RAY_JOB_ID) \
	X(JAX_PROCESS_ID) X(JAX_NUM_PROCESSES) X(JAX_COORDINATOR_ADDRESS) \
	X(OMPI_COMM_WORLD_RANK) X(OMPI_COMM_WORLD_SIZE) X(OMPI_COMM_WORLD_LOCAL_SIZE) \
	X(OMPI_MCA_orte_hnp_uri) X(PMIX_RANK) X(PMIX_NAMESPACE) \
	X(PMI_RANK) X(PMI_SIZE) X(MPI_LOCALNRANKS) \
	X(SLURM_CLUSTER_NAME) X(SLURM_JOB_ID) X(SLURM_STEP_ID) X(SLURM_PROCID) X(SLURM_NTASKS) \
	X(SLURM_STEP_NUM_TASKS) X(SLURM_GTIDS) X(SLURM_ARRAY_JOB_ID) X(SLURM_ARRAY_TASK_ID) \
	X(KUBERNETES_SERVICE_HOST) X(HOSTNAME) X(POD_NAME) X(JOB_COMPLETION_INDEX) \
	X(PET_MASTER_ADDR) X(PET_NNODES) \
	X(LWS_LEADER_ADDRESS) X(LWS_WORKER_INDEX) X(LWS_GROUP_SIZE)

enum variable_name {
	VAR_NONE,
#define X(name) VAR_##name,
	LAUNCHER_VARIABLES(X)
#undef X
	VAR_COUNT
};
/* clang-format on */

struct variables {
	const char *values[VAR_COUNT]; /* safe to print; NULL if not set or empty */
};

/** The variable that @entry ("NAME=value", or the start of that) sets, or VAR_NONE. */
enum variable_name variables_name_of(const char *entry);

/** Keep @entry if it sets a listed variable. As with getenv(), the first setting counts. */
void variables_add(struct variables *variables, struct arena *arena, const char *entry);

/** True if @name holds a number that a rank or a count of ranks can be. */
bool variables_number(const struct variables *variables, enum variable_name name, uint32_t *ret);

/** True if @address, which may be NULL or have a port, names whichever host it is used on. */
bool variables_is_loopback(const char *address);
