// SPDX-License-Identifier: MIT
/*
 * One rank meets an error and calls MPI_Finalize, which waits for the others. They wait for it.
 *
 * After https://github.com/lightgbm-org/LightGBM/pull/2600
 */
#include "scenario.h"

static NOT_INLINED void give_up(void)
{
	MPI_Finalize();
	exit(EXIT_FAILURE);
}

int main(void)
{
	start();
	for (int step = 0;; step++) {
		begin_step(step);
		if (step == FAULT_STEP && is_faulty())
			give_up();
		sum_over_ranks(1);
	}
}
