/* SPDX-License-Identifier: MIT */
/* The words for links through the network that have stopped. */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"
#include "coordinator/analysis/verdict.h"

#define STALL_LINKS_MAX 4 /* that a finding's text names */

/** Give @finding the links, in front of its other evidence, and the next step. */
void link_evidence_explain(const struct wait_graph *waits, struct finding *finding,
			   struct arena *arena);
