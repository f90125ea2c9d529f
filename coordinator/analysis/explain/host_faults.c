// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/host_faults.h"

#include "base/text.h"
#include "coordinator/analysis/blame/gpu_fault_rules.h"
#include "coordinator/analysis/explain/hardware_evidence.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/thresholds.h"

/* What is known of the ranks of one host. */
struct host_ranks {
	uint32_t lost_count;
	uint32_t lost_rank;
	uint32_t taken;	      /* a bit for each GPU with errors that a living rank has */
	bool has_unknown_gpu; /* a living rank may have any */
};
_Static_assert(GPU_DEVICES_MAX <= 32, "struct host_ranks has a bit for each");

static bool is_lost(const struct rank_table *table, uint32_t rank)
{
	return rank < table->rank_count && table->ranks[rank].visibility != VISIBILITY_SEEN;
}

static int64_t time_of(const struct host *host, const struct xid *xid)
{
	return hardware_hub_time_ns(host, xid->time_ns);
}

static bool is_recent(const struct host_faults *faults, const struct host *host,
		      const struct xid *xid)
{
	return time_of(host, xid) >= faults->earliest_ns;
}

/* One from long after the job stopped may be that of the GPU's next user. */
static const struct xid *find_device_fault(const struct host_faults *faults,
					   const struct host *host, const struct gpu_device *device)
{
	for_each_item(xid, device->xids, device->xid_count)
		if (xid_ends_device(xid) && is_recent(faults, host, xid) &&
		    time_of(host, xid) <= faults->latest_ns)
			return xid;
	return NULL;
}

static void tie(struct host_faults *faults, uint32_t rank, struct host_fault fault)
{
	const struct rank_table *table = faults->waits->table;

	if (fault.xid && is_lost(table, rank) && !faults->of_rank[rank].xid &&
	    (!table->ranks[rank].host || table->ranks[rank].host == fault.host))
		faults->of_rank[rank] = fault;
}

static void tie_known(struct host_faults *faults, const struct host *host,
		      const struct gpu_device *device)
{
	struct host_fault fault = { host, device, find_device_fault(faults, host, device), false };

	for_each_item(rank, device->ranks, device->rank_count)
		tie(faults, *rank, fault);
	for_each_item(xid, device->xids, device->xid_count)
		if (xid->rank_tag && xid_ends_process(xid) && is_recent(faults, host, xid))
			tie(faults, xid->rank_tag - 1,
			    (struct host_fault){ host, device, xid, false });
}

static uint32_t find_taken(const struct host *host, const struct gpu_state *gpu)
{
	uint32_t taken = 0;

	for (uint32_t i = 0; i < host->gpus.device_count; i++)
		for_each_item(device, gpu->devices, gpu->device_count)
			if (text_equal(device->address, host->gpus.devices[i].address))
				taken |= 1U << i;
	return taken;
}

static struct host_ranks *count_ranks(const struct rank_table *table)
{
	const struct capture *capture = table->capture;
	struct host_ranks *hosts = arena_new(table->arena, struct host_ranks, capture->host_count);

	for (uint32_t rank = 0; hosts && rank < table->rank_count; rank++) {
		const struct host *host = table->ranks[rank].host;

		if (!host || !host->gpus.device_count)
			continue;

		struct host_ranks *own = &hosts[host - capture->hosts];
		const struct gpu_state *gpu = rank_table_gpus(table, rank).last;

		if (is_lost(table, rank)) {
			own->lost_count++;
			own->lost_rank = rank;
		} else if (gpu && gpu->device_count) {
			own->taken |= find_taken(host, gpu);
		} else {
			own->has_unknown_gpu = true;
		}
	}
	return hosts;
}

static bool has_other_user(const struct gpu_device *device)
{
	for_each_item(xid, device->xids, device->xid_count)
		if (xid->names_living || xid->rank_tag)
			return true;
	return device->rank_count;
}

/* One rank is gone, and one GPU that no other rank has failed as the job stopped. */
static void tie_only_one(struct host_faults *faults, const struct host *host,
			 const struct host_ranks *ranks)
{
	struct host_fault only = { 0 };

	if (ranks->lost_count != 1 || ranks->has_unknown_gpu || host->gpus.knows_all_ranks)
		return;

	const struct gpu_state *own = rank_table_gpus(faults->waits->table, ranks->lost_rank).last;

	for (uint32_t i = 0; i < host->gpus.device_count; i++) {
		const struct gpu_device *device = &host->gpus.devices[i];
		const struct xid *xid = find_device_fault(faults, host, device);

		if (!xid || ranks->taken & 1U << i)
			continue;
		if (only.xid || has_other_user(device) ||
		    (own && own->device_count && !(find_taken(host, own) & 1U << i)))
			return;
		only = (struct host_fault){ host, device, xid, true };
	}
	tie(faults, ranks->lost_rank, only);
}

struct host_faults host_faults_find(const struct wait_graph *waits)
{
	const struct rank_table *table = waits->table;
	const struct capture *capture = table->capture;
	struct host_faults faults = { .waits = waits };
	bool has_errors = false;

	for_each_item(host, capture->hosts, capture->host_count)
		has_errors |= host->gpus.device_count > 0;
	if (!has_errors)
		return faults;

	const struct host_ranks *ranks = count_ranks(table);
	struct stop_span stop = hardware_find_stop(waits);

	faults.earliest_ns = stop.earliest_ns - FAULT_LEAD_NS;
	faults.latest_ns = stop.latest_ns + FAULT_LEAD_NS;
	if (ranks)
		faults.of_rank = arena_new(table->arena, struct host_fault, table->rank_count + 1);
	for_each_item(host, capture->hosts, faults.of_rank ? capture->host_count : 0) {
		for_each_item(device, host->gpus.devices, host->gpus.device_count)
			tie_known(&faults, host, device);
		tie_only_one(&faults, host, &ranks[host - capture->hosts]);
	}
	return faults;
}

const struct host_fault *host_faults_of(const struct host_faults *faults, uint32_t rank)
{
	return faults->of_rank && faults->of_rank[rank].xid ? &faults->of_rank[rank] : NULL;
}

static const char *describe_xid(const struct rank_table *table, const struct host_fault *fault,
				struct arena *arena)
{
	int64_t age_ns = table->capture->info.start_ns - time_of(fault->host, fault->xid);

	return arena_printf(arena, "Xid %u, %s%s: %s", fault->xid->code,
			    age_ns > 0 ? wording_duration(arena, age_ns) : "during the capture",
			    age_ns > 0 ? " ago" : "", xid_meaning(fault->xid));
}

const char *host_faults_describe(const struct host_faults *faults, uint32_t rank,
				 struct arena *arena)
{
	const struct host_fault *fault = &faults->of_rank[rank];

	return arena_printf(arena,
			    fault->is_inferred
				    ? "GPU %s on %s, which no living rank has, has failed: %s"
				    : "its GPU %s on %s has failed: %s",
			    fault->device->address, fault->host->name,
			    describe_xid(faults->waits->table, fault, arena));
}

/* A process that still lives is none of those that are gone. */
static const struct xid *find_worth_mention(const struct host_faults *faults,
					    const struct host *host,
					    const struct gpu_device *device)
{
	for_each_item(xid, device->xids, device->xid_count)
		if (is_recent(faults, host, xid) &&
		    (xid_ends_device(xid) || (xid_ends_process(xid) && !xid->names_living)))
			return xid;
	return NULL;
}

/* Return: how many of @ret it has filled, from the hosts that have a bit in @wanted, or all. */
static uint32_t list_faults(const struct host_faults *faults, const bool *wanted,
			    struct host_fault ret[HARDWARE_LINES_MAX])
{
	const struct capture *capture = faults->waits->table->capture;
	uint32_t count = 0;

	for_each_item(host, capture->hosts, faults->of_rank ? capture->host_count : 0) {
		for_each_item(device, host->gpus.devices, host->gpus.device_count) {
			const struct xid *xid = find_worth_mention(faults, host, device);

			if (xid && count < HARDWARE_LINES_MAX &&
			    (!wanted || wanted[host - capture->hosts]))
				ret[count++] = (struct host_fault){ host, device, xid, false };
		}
	}
	return count;
}

static const char *mention(const struct host_faults *faults, const struct host_fault *fault,
			   struct arena *arena)
{
	return arena_printf(arena, "GPU %s on %s logged %s", fault->device->address,
			    fault->host->name, describe_xid(faults->waits->table, fault, arena));
}

static const char *advise(const struct host_fault *fault, struct arena *arena)
{
	return arena_printf(arena,
			    "find out from the job's log whether it used GPU %s on %s, and read "
			    "that host's kernel log",
			    fault->device->address, fault->host->name);
}

/* Ranks that have no host may have been on one that no longer runs the job. */
static const bool *find_hosts(const struct rank_table *table, const struct rankset *ranks)
{
	const struct capture *capture = table->capture;
	bool *wanted = arena_new(table->arena, bool, capture->host_count);
	bool has_homeless = false;

	for_each_item(range, ranks->ranges, wanted ? ranks->range_count : 0) {
		for (uint32_t rank = range->first; rank <= range->last; rank++) {
			const struct host *host = table->ranks[rank].host;

			has_homeless |= !host;
			if (host && is_lost(table, rank))
				wanted[host - capture->hosts] = true;
		}
	}
	for (uint32_t i = 0; has_homeless && i < capture->host_count; i++)
		wanted[i] |= capture->hosts[i].status == HOST_SILENT;
	return wanted;
}

void host_faults_mention(const struct host_faults *faults, struct finding *finding,
			 struct arena *arena)
{
	if (!faults->of_rank ||
	    (finding->cause != CAUSE_RANK_EXITED && finding->cause != CAUSE_RANKS_UNSEEN))
		return;

	struct host_fault found[HARDWARE_LINES_MAX];
	uint32_t count =
		list_faults(faults, find_hosts(faults->waits->table, &finding->ranks), found);

	for_each_item(fault, &found[0], count)
		finding_add_evidence(finding, arena, mention(faults, fault, arena));
	if (count)
		finding->next_step = advise(found, arena);
}

void host_faults_mention_for_job(const struct wait_graph *waits, struct verdict *verdict)
{
	if (verdict->finding_count || waits->table->seen_count)
		return;

	struct host_faults faults = host_faults_find(waits);
	struct host_fault found[HARDWARE_LINES_MAX];

	if (!list_faults(&faults, NULL, found))
		return;
	verdict->headline = arena_printf(&verdict->arena, "%s; %s", verdict->headline,
					 mention(&faults, found, &verdict->arena));
	verdict->next_step = advise(found, &verdict->arena);
}
