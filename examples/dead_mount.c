// SPDX-License-Identifier: MIT
/*
 * An MPI solver in which one rank's storage stops answering.
 *
 *	mpicc -g examples/dead_mount.c -o solver && mpirun -np 4 ./solver FOLDER
 *
 * A named pipe in FOLDER stands in for a file on a dead mount. The job ends itself after ten
 * minutes.
 */
#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNLUCKY_RANK 2
#define UNLUCKY_STEP 20

static long read_shard(const char *path)
{
	char bytes[64];
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	long size = fd < 0 ? -1 : read(fd, bytes, sizeof(bytes));

	if (fd >= 0)
		close(fd);
	return size;
}

static long sum_residual(long residual)
{
	long sum = 0;

	MPI_Allreduce(&residual, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	return sum;
}

int main(int argc, char **argv)
{
	char path[PATH_MAX];
	int rank;

	if (argc != 2) {
		fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
		return 2;
	}
	alarm(600);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	/* Under Yama, this lets the same user's hangdx read the process without root. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	for (int step = 0; step < 100; step++) {
		snprintf(path, sizeof(path), "%s/shard-%d-%05d.bin", argv[1], rank, step);
		if (rank == UNLUCKY_RANK && step == UNLUCKY_STEP)
			mkfifo(path, 0600);
		sum_residual(read_shard(path));
	}
	return MPI_Finalize();
}
