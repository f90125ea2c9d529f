/* SPDX-License-Identifier: MIT */
/* What the MPI cases share. It mirrors scenario.py. */
#pragma once

#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FAULT_STEP 3
#define LIFE_S 600
#define NOT_INLINED __attribute__((noinline))

static int rank, world_size;

static inline void start(void)
{
	const char *life_s = getenv("LIFE_S");

	alarm(life_s ? strtoul(life_s, NULL, 10) : LIFE_S);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

static inline int neighbour(int distance)
{
	return (rank + world_size + distance) % world_size;
}

static inline bool is_faulty(void)
{
	const char *faulty = getenv("FAULTY_RANK");

	return faulty && strtol(faulty, NULL, 10) == rank;
}

/** Call before each step. From FAULT_STEP on it signals, and each later signal is progress. */
static inline void begin_step(int step)
{
	const char *folder = getenv("READY_DIR");
	char path[PATH_MAX];

	if (step < FAULT_STEP || !folder)
		return;
	snprintf(path, sizeof(path), "%s/%d", folder, rank);

	FILE *file = fopen(path, "w");
	if (file)
		fclose(file);
}

static NOT_INLINED double sum_over_ranks(double part)
{
	double total;

	MPI_Allreduce(&part, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return total;
}
