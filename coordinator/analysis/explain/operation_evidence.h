/* SPDX-License-Identifier: MIT */
/* Where a finding's operations were issued, and what is known about their groups. */
#pragma once

#include "coordinator/analysis/graph/wait_graph.h"
#include "coordinator/analysis/operations/divergence.h"
#include "coordinator/analysis/verdict.h"

#define GROUPS_COMPARED_MAX 8 /* of the ranks in one finding */

/** Where @rank, which another waits for, first issued a collective from another place than that. */
struct divergence operation_evidence_find_divergence(const struct wait_graph *waits, uint32_t rank);

/** Add that, if it is earlier than the waits, or if the ranks part only inside a library. */
void operation_evidence_explain_divergence(const struct wait_graph *waits, struct arena *arena,
					   struct finding *finding);

/**
 * Add where the finding's rank issued the operation that it waits in, if its thread is elsewhere.
 *
 * Return: true if that thread only waits for the operation, so that its own line says nothing.
 */
bool operation_evidence_explain_issuer(const struct wait_graph *waits, struct arena *arena,
				       struct finding *finding);

/** If ranks disagree on the members of a group that the finding's ranks wait in, say so. */
void operation_evidence_explain_members(const struct wait_graph *waits, struct arena *arena,
					struct finding *finding);

/** What to do about the operation of @rank, which lacks no member and yet does not end. */
const char *operation_evidence_advise_on_stuck(const struct wait_graph *waits, uint32_t rank);

/** For a rank that is held up by a kernel, show the operation after which that was launched. */
void operation_evidence_explain_last_finished(const struct wait_graph *waits, struct arena *arena,
					      struct finding *finding);
