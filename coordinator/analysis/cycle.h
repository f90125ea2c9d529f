/* SPDX-License-Identifier: MIT */
/* Finding the odd one out among ranks that wait for each other. */
#pragma once

#include "coordinator/analysis/charge.h"

/* Other groups and ranks are consulted for this many cycles. */
#define CYCLE_COMPARISONS_MAX 64

/** Set the charges of the ranks that answer for each cycle. A failure shows in the roll's arena. */
void cycles_charge(const struct wait_graph *waits, struct charge *charges);
