// SPDX-License-Identifier: MIT
/* One rank receives a tag that nobody sends. It spins in MPI_Recv, the others in MPI_Allreduce. */
#include "scenario.h"

static NOT_INLINED double swap_edges(double edge, int sent_tag, int wanted_tag)
{
	MPI_Request request;
	double theirs;

	MPI_Isend(&edge, 1, MPI_DOUBLE, neighbour(1), sent_tag, MPI_COMM_WORLD, &request);
	MPI_Recv(&theirs, 1, MPI_DOUBLE, neighbour(-1), wanted_tag, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return theirs;
}

int main(void)
{
	start();
	for (int step = 0;; step++) {
		begin_step(step);
		sum_over_ranks(swap_edges(1, 0, step == FAULT_STEP && is_faulty()));
	}
}
