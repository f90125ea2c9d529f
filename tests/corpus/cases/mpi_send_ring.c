// SPDX-License-Identifier: MIT
/*
 * Every rank sends before it receives. That works until the messages outgrow MPI's buffers.
 *
 * After https://github.com/hpc/libcircle/pull/45
 */
#include "scenario.h"

#define LARGE (1 << 20)

static NOT_INLINED int share_work(int size)
{
	static char items[LARGE];

	return MPI_Send(items, size, MPI_CHAR, neighbour(1), 0, MPI_COMM_WORLD) ||
	       MPI_Recv(items, size, MPI_CHAR, neighbour(-1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void)
{
	start();
	for (int step = 0;; step++) {
		begin_step(step);
		sum_over_ranks(share_work(step < FAULT_STEP ? 8 : LARGE));
	}
}
