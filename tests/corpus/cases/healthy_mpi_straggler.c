// SPDX-License-Identifier: MIT
/* No hang: one rank needs a second a step, and the others spin in MPI_Allreduce meanwhile. */
#include "scenario.h"

static NOT_INLINED double refine_mesh(void)
{
	return usleep(is_faulty() ? 1000000 : 10000);
}

int main(void)
{
	start();
	for (int step = 0;; step++) {
		begin_step(step);
		sum_over_ranks(refine_mesh());
	}
}
