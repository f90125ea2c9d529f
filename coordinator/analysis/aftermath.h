/* SPDX-License-Identifier: MIT */
/*
 * Blame that rests on a sample from after a timeout. Some releases of PyTorch record the operation
 * that timed out as finished, and a rank that waited in it then seems to have been free.
 */
#pragma once

#include "coordinator/analysis/charge.h"

/** Lower the confidence in such blame. Return: false if there may be such a rank. */
bool aftermath_weigh(const struct wait_graph *waits, struct charge *charges);
