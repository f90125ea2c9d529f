#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: sbatch [FLAG...] watched-job.sbatch COMMAND...
# Run COMMAND under srun, and write a report to the job's output if it hangs. It needs no service
# and no root, only hangdx at the same path on every node. Where Yama's ptrace_scope is 1, start
# COMMAND with `hangdx run --allow-attach --`.
#SBATCH --nodes=2

# The last task of an array has the array's own number, which to scancel means all its tasks.
job=$SLURM_JOB_ID
[ "$job" != "${SLURM_ARRAY_JOB_ID:-}" ] || job=${job}_$SLURM_ARRAY_TASK_ID

srun "$@" &
step=$!
sleep 3 # the job's step goes first, so that it never waits for hangdx's

# A history needs a local disk, so it is kept on this node until the job ends.
history=$(mktemp -d)
hangdx watch --via slurm --job "$SLURM_JOB_ID" --while "$step" --state-dir "$history" &
watch=$!

finish() {
	kill "$watch" 2>/dev/null
	wait "$watch"
	mv "$history" "hangdx-$job"
}
trap finish EXIT
trap 'exit 143' TERM # from scancel, or at the time limit

# To give the nodes back at the first hang, add to `hangdx watch`:  --on-hang "scancel $job"
wait "$step"
