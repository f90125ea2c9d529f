/* SPDX-License-Identifier: MIT */
/* In which kernel a GPU has stopped. Only `hangdx run` shows that. */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"
#include "coordinator/analysis/verdict.h"

/** Add the kernel to @finding, or say what is not known about it. */
void gpu_evidence_explain(const struct wait_graph *waits, struct finding *finding,
			  struct arena *arena);
