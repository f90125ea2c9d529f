// SPDX-License-Identifier: MIT
/*
 * The launchers, each with the variables that it adds. No other variable is kept from a process.
 *
 * A LAUNCHER() is a struct launcher, which launchers.h explains, and its functions are in
 * launchers.c. Where the process tree does not show which launcher is inside which, the earlier row
 * is the inner one. Define both macros before including this; it undefines them.
 */

/* Ours, which job_settings.h reads. */
VARIABLE(HANGDX_PATIENCE) VARIABLE(HANGDX_WATCH)

/* PyTorch's own, which several launchers set. */
VARIABLE(RANK) VARIABLE(WORLD_SIZE) VARIABLE(LOCAL_RANK) VARIABLE(LOCAL_WORLD_SIZE)
VARIABLE(MASTER_ADDR) VARIABLE(MASTER_PORT)
#define TORCH_RANKS .rank = VAR_RANK, .size = { VAR_WORLD_SIZE }
#define TORCH_STORE VAR_MASTER_ADDR, VAR_MASTER_PORT

VARIABLE(TORCHELASTIC_RUN_ID) VARIABLE(TORCHELASTIC_RESTART_COUNT) VARIABLE(GROUP_RANK)
LAUNCHER(.name = "torchrun",
	 .programs = "pt_elastic torchrun torch.distributed.run torch.distributed.launch",
	 .marker = VAR_TORCHELASTIC_RUN_ID,
	 TORCH_RANKS,
	 .local_size = VAR_LOCAL_WORLD_SIZE,
	 .identity = { TORCH_STORE, VAR_TORCHELASTIC_RUN_ID },
	 .place = place_block)

VARIABLE(CROSS_RANK) VARIABLE(LOCAL_SIZE)
LAUNCHER(.name = "deepspeed",
	 .programs = "deepspeed.launcher.launch",
	 .marker = VAR_CROSS_RANK,
	 TORCH_RANKS,
	 .local_size = VAR_LOCAL_SIZE,
	 .identity = { TORCH_STORE },
	 .place = place_block)

VARIABLE(RAY_RAYLET_PID) VARIABLE(RAY_JOB_ID)
LAUNCHER(.name = "ray",
	 .programs = "raylet",
	 .marker = VAR_RAY_RAYLET_PID,
	 TORCH_RANKS,
	 .local_size = VAR_LOCAL_WORLD_SIZE,
	 .identity = { TORCH_STORE })

VARIABLE(OMPI_COMM_WORLD_RANK) VARIABLE(OMPI_COMM_WORLD_SIZE) VARIABLE(OMPI_COMM_WORLD_LOCAL_SIZE)
VARIABLE(OMPI_MCA_orte_hnp_uri)
LAUNCHER(.name = "mpirun",
	 .programs = "mpirun mpiexec orterun orted prterun prted prte",
	 .rank = VAR_OMPI_COMM_WORLD_RANK,
	 .size = { VAR_OMPI_COMM_WORLD_SIZE },
	 .local_size = VAR_OMPI_COMM_WORLD_LOCAL_SIZE,
	 /* Open MPI 4's namespace is only a 16-bit hash, hence mpirun's address. */
	 .identity = { VAR_PMIX_NAMESPACE, VAR_OMPI_MCA_orte_hnp_uri })

VARIABLE(PMI_RANK) VARIABLE(PMI_SIZE) VARIABLE(MPI_LOCALNRANKS) VARIABLE(I_MPI_HYDRA_UUID)
LAUNCHER(.name = "mpiexec",
	 .programs = "hydra_pmi_proxy mpiexec.hydra",
	 .marker = VAR_MPI_LOCALNRANKS,
	 .rank = VAR_PMI_RANK,
	 .size = { VAR_PMI_SIZE },
	 .local_size = VAR_MPI_LOCALNRANKS,
	 /* Intel MPI's. MPICH has none, and its proxies' arguments tell. */
	 .identity = { VAR_I_MPI_HYDRA_UUID })

/* Cray's mpiexec and aprun. It gives no size of its own. */
VARIABLE(PALS_RANKID) VARIABLE(PALS_APID)
LAUNCHER(.name = "pals",
	 .programs = "palsd",
	 .rank = VAR_PALS_RANKID,
	 .size = { VAR_PMI_SIZE },
	 .identity = { VAR_PALS_APID })

VARIABLE(JAX_PROCESS_ID) VARIABLE(JAX_NUM_PROCESSES) VARIABLE(JAX_COORDINATOR_ADDRESS)
LAUNCHER(.name = "jax",
	 .rank = VAR_JAX_PROCESS_ID,
	 .size = { VAR_JAX_NUM_PROCESSES },
	 .identity = { VAR_JAX_COORDINATOR_ADDRESS },
	 .is_echo = true)

/* PyTorch's env:// variables, from a PyTorchJob, a script or the program itself. */
LAUNCHER(.name = "env",
	 .marker = VAR_WORLD_SIZE,
	 TORCH_RANKS,
	 .local_size = VAR_LOCAL_WORLD_SIZE,
	 .identity = { TORCH_STORE },
	 .place = place_if_loopback,
	 .is_echo = true)

VARIABLE(PMIX_RANK) VARIABLE(PMIX_NAMESPACE)
LAUNCHER(.name = "pmix",
	 .marker = VAR_PMIX_NAMESPACE,
	 .rank = VAR_PMIX_RANK,
	 .identity = { VAR_PMIX_NAMESPACE },
	 .is_echo = true)

VARIABLE(SLURM_CLUSTER_NAME) VARIABLE(SLURM_JOB_ID) VARIABLE(SLURM_STEP_ID) VARIABLE(SLURM_PROCID)
VARIABLE(SLURM_NTASKS) VARIABLE(SLURM_STEP_NUM_TASKS) VARIABLE(SLURM_GTIDS)
VARIABLE(SLURM_ARRAY_JOB_ID) VARIABLE(SLURM_ARRAY_TASK_ID) VARIABLE(SLURM_JOB_NAME)
LAUNCHER(.name = "srun",
	 .programs = "slurmstepd",
	 .marker = VAR_SLURM_STEP_ID,
	 .accepts = is_ordinary_step,
	 .rank = VAR_SLURM_PROCID,
	 .size = { VAR_SLURM_STEP_NUM_TASKS, VAR_SLURM_NTASKS },
	 .identity = { VAR_SLURM_CLUSTER_NAME, VAR_SLURM_JOB_ID, VAR_SLURM_STEP_ID },
	 .place = place_slurm_tasks,
	 .is_any_task = true)

VARIABLE(LWS_LEADER_ADDRESS) VARIABLE(LWS_WORKER_INDEX) VARIABLE(LWS_GROUP_SIZE)
LAUNCHER(.name = "leaderworkerset",
	 .rank = VAR_LWS_WORKER_INDEX,
	 .size = { VAR_LWS_GROUP_SIZE },
	 .identity = { VAR_LWS_LEADER_ADDRESS },
	 .is_any_task = true)

VARIABLE(KUBERNETES_SERVICE_HOST) VARIABLE(HOSTNAME) VARIABLE(POD_NAME)
VARIABLE(JOB_COMPLETION_INDEX) VARIABLE(PET_MASTER_ADDR) VARIABLE(PET_NNODES)
LAUNCHER(.name = "indexed-job",
	 .marker = VAR_KUBERNETES_SERVICE_HOST,
	 .rank = VAR_JOB_COMPLETION_INDEX,
	 .size = { VAR_PET_NNODES },
	 .identity = { VAR_HOSTNAME },
	 .is_any_task = true)

#undef TORCH_RANKS
#undef TORCH_STORE
#undef VARIABLE
#undef LAUNCHER
