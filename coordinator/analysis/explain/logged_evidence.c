// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/logged_evidence.h"

#include <signal.h>

#include "coordinator/analysis/blame/gpu_fault_rules.h"

static const char *describe_signal(uint32_t signal, struct arena *arena)
{
	static const char *const names[] = {
		[SIGKILL] = "SIGKILL, most likely for want of memory",
		[SIGSEGV] = "a segmentation fault",
		[SIGBUS] = "a bus error, as when /dev/shm is full or a mapped file is cut short",
	};

	return signal < ARRAY_SIZE(names) && names[signal]
		       ? names[signal]
		       : arena_printf(arena, "signal %u", signal);
}

const char *logged_evidence_describe(const struct wait_graph *waits, uint32_t rank,
				     enum blame_rule rule, struct arena *arena)
{
	const struct logged_end *logged = rank_table_logged(waits->table, rank);
	const char *echo = waits->waiter_count ? "; the other ranks' errors follow from that" : "";

	if (rule == RULE_LOGGED_XID && logged->xid)
		return arena_printf(arena, "its GPU has failed with Xid %u: %s%s",
				    logged->xid->code, xid_meaning(logged->xid), echo);
	if (rule == RULE_FIRST_FAILURE && logged->signal)
		return arena_printf(arena, "it was the first to end, by %s%s",
				    describe_signal(logged->signal, arena), echo);
	if (rule == RULE_FIRST_FAILURE)
		return arena_printf(arena, "it was the first to fail%s", echo);
	if (rule == RULE_REPORTED && !*logged->missing_from)
		return arena_printf(arena, "it did not answer %s", logged->reporter);
	if (rule == RULE_REPORTED)
		return arena_printf(arena, "it has not joined %s, says %s", logged->missing_from,
				    logged->reporter);
	if (rule == RULE_ODD_STACK)
		return "it is the only rank that is not on the same line as the others";
	if (logged->is_silence_proof)
		return "it is the only rank that did not time out, though it was still running "
		       "long after the others had";
	return NULL;
}

const char *logged_evidence_next_time(void)
{
	return "these files cannot tell which rank is at fault: next time, start the job with "
	       "`hangdx run --watch`, which reads every rank before it dies";
}

/* The suspect that the most ranks wait for. */
static uint32_t find_lead(const struct wait_graph *waits, const struct finding *finding)
{
	uint32_t lead = finding_first_rank(finding), most = 0;

	for_each_item(range, finding->ranks.ranges, finding->ranks.range_count) {
		for (uint32_t rank = range->first; rank <= range->last; rank++) {
			const struct wait_node *wait = wait_graph_awaiting(waits, rank);

			if (wait && wait->waiter_count > most) {
				most = wait->waiter_count;
				lead = rank;
			}
		}
	}
	return lead;
}

void logged_evidence_advise(const struct wait_graph *waits, struct finding *finding,
			    struct arena *arena)
{
	const struct logged_end *logged =
		rank_table_logged(waits->table, finding_first_rank(finding));

	if (waits->table->capture->info.source == CAPTURE_LIVE)
		return;
	if (logged->has_failed_first && logged->signal)
		finding->next_step = logged->signal == SIGKILL
					     ? "look for an OOM kill in the kernel log of its "
					       "host, or of its container"
					     : "read the end of its log; PYTHONFAULTHANDLER=1 "
					       "shows the line next time";
	else if (finding->cause == CAUSE_OPERATION_STUCK)
		finding->next_step = logged_evidence_next_time();
	else if (!finding->is_blamed &&
		 (finding->cause == CAUSE_RANKS_UNSEEN || finding->cause == CAUSE_NEVER_ENTERED))
		finding->next_step =
			arena_printf(arena, "start with the end of the log of rank %u. But %s",
				     find_lead(waits, finding), logged_evidence_next_time());
}
