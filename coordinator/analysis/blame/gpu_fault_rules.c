// SPDX-License-Identifier: MIT
#include "coordinator/analysis/blame/gpu_fault_rules.h"

#include "coordinator/analysis/blame/suspect.h"
#include "coordinator/analysis/thresholds.h"

enum xid_reach {
	XID_SURVIVABLE,
	XID_ENDS_PROCESS, /* the work of the process that it names */
	XID_ENDS_DEVICE,  /* all work on the GPU */
};

static const struct xid_kind {
	uint32_t code;
	enum xid_reach reach;
	const char *meaning;
	const char *needed;
} xid_kinds[] = {
#include "coordinator/analysis/blame/xids.inc"
};

static struct xid_kind kind_of(const struct xid *xid)
{
	/* In "changed from 0x1 (GPU Reset Required) to 0x0 (None)", only the second counts. */
	const char *text = strstr(xid->text, ") to ") ?: xid->text;

	for_each_item(kind, &xid_kinds[0], ARRAY_SIZE(xid_kinds))
		if (kind->code == xid->code && strstr(text, kind->needed))
			return *kind;
	return (struct xid_kind){ xid->code, XID_SURVIVABLE, xid->text, "" };
}

const char *xid_meaning(const struct xid *xid)
{
	return kind_of(xid).meaning;
}

bool xid_ends_device(const struct xid *xid)
{
	return kind_of(xid).reach == XID_ENDS_DEVICE;
}

bool xid_ends_process(const struct xid *xid)
{
	return kind_of(xid).reach != XID_SURVIVABLE;
}

static bool is_fatal(const struct xid *xid, int64_t last_issue_ns)
{
	return (!last_issue_ns || xid->time_ns >= last_issue_ns - FAULT_LEAD_NS) &&
	       (xid_ends_device(xid) || (xid_ends_process(xid) && xid->names_process));
}

struct gpu_fault gpu_fault_find(const struct wait_graph *waits, uint32_t rank)
{
	const struct gpu_state *gpu = rank_table_gpus(waits->table, rank).last;

	for (uint32_t i = 0; gpu && i < gpu->device_count; i++) {
		const struct gpu_device *device = &gpu->devices[i];

		for_each_item(xid, device->xids, device->xid_count)
			if (is_fatal(xid, waits->states[rank].operations->last_issue_ns))
				return (struct gpu_fault){ device, xid };
		if (*device->trouble)
			return (struct gpu_fault){ device, NULL };
	}
	return (struct gpu_fault){ 0 };
}

/* True if the others wait for a live rank whose host is held up, which no GPU explains. */
static bool has_rival(const struct wait_graph *waits)
{
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		if (wait_graph_ends_at_host(waits, rank) &&
		    waits->states[rank].activity != ACTIVITY_EXITED &&
		    !gpu_fault_find(waits, rank).device)
			return true;
	return false;
}

void blame_gpu_faults(const struct wait_graph *waits, struct suspects *ret)
{
	bool is_contested = has_rival(waits);

	for (uint32_t rank = 0; waits->waiter_count && rank < waits->table->rank_count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		struct gpu_fault fault = gpu_fault_find(waits, rank);
		/* A job can outlive a fault. Only the times of its operations show that it has not.
		 */
		bool is_dated = fault.xid && state->operations->last_issue_ns;

		if (state->has_moved || state->activity == ACTIVITY_EXITED || !fault.device)
			continue;
		if (is_contested && rank_state_waits(state) && !is_dated)
			suspects_add(ret, rank,
				     (struct suspect){ .doubts = DOUBT_OTHER_CANDIDATES });
		else
			suspects_add(
				ret, rank,
				(struct suspect){ .is_blamed = true,
						  .cannot_resolve = !waits->moved_count &&
								    state->same_wait_throughout });
	}
}
