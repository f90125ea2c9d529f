/* SPDX-License-Identifier: MIT */
/* What one rank is doing, told thread by thread. */
#pragma once

#include "coordinator/analysis/state/rank_state.h"
#include "coordinator/analysis/verdict.h"

#define OTHER_THREADS_MAX 3
#define DIFFERENT_VARIABLES_MAX 4

/**
 * Add a line of evidence for each thread in @rank's chain, and for other threads and children that
 * run the user's code. Set the next step, if the chain gives an exact one.
 *
 * @other is the stack of a rank that waits for it, or NULL.
 */
void thread_evidence_explain(const struct rank_table *table, uint32_t rank,
			     const struct rank_state *state, const struct stack_info *other,
			     struct arena *arena, struct finding *finding);

/** The same for the table's driver. */
void thread_evidence_explain_driver(const struct rank_table *table, struct arena *arena,
				    struct finding *finding);

/** Add what @sign shows, if anything: "has sent 96 MB in 5.0 s". Return: true if it did. */
bool thread_evidence_explain_work(struct work_sign sign, struct arena *arena,
				  struct finding *finding);

/** Add where @rank spent most of the samples in which it waited for nobody. */
void thread_evidence_explain_time_spent(const struct rank_table *table, uint32_t rank,
					struct arena *arena, struct finding *finding);

/** Add the numbers in which @rank differs from both of @peers, where those two agree. */
void thread_evidence_explain_differences(const struct rank_state *states, uint32_t rank,
					 const uint32_t peers[2], struct arena *arena,
					 struct finding *finding);

/** To end a sentence with: "; it is evaluating; global_step is 1200", or "". */
const char *thread_evidence_describe_step(const struct rank_state *state, struct arena *arena);
