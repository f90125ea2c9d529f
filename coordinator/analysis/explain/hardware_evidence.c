// SPDX-License-Identifier: MIT
#include "coordinator/analysis/explain/hardware_evidence.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/text.h"
#include "coordinator/analysis/blame/gpu_fault_rules.h"
#include "coordinator/analysis/explain/wording.h"
#include "coordinator/analysis/operations/from_nccl_counters.h"
#include "coordinator/analysis/thresholds.h"

/* The lines of evidence of one finding, with the strongest kinds added first. */
struct evidence_writer {
	const struct rank_table *table;
	struct finding *finding;
	struct arena *arena;
	uint32_t first_line;
	uint32_t busy_count;   /* of the job's ranks */
	uint64_t usual_errors; /* the most that three in four of the job's ports have */
	int64_t stopped_ns;
	bool have_most_risen; /* of the ports, since then */
	uint32_t left_out;
	const char *next_step;
};

/* One rank's hardware, as first and last seen. */
struct rank_hardware {
	uint32_t rank;
	const char *host;
	const struct gpu_state *first, *last;
};

static int64_t clamp_time(int64_t time_ns)
{
	return MIN(MAX(time_ns, 0), TIME_MAX_NS / 2);
}

int64_t hardware_hub_time_ns(const struct host *host, int64_t time_ns)
{
	return clamp_time(clamp_time(time_ns) - host->clock_offset_ns);
}

struct stop_span hardware_find_stop(const struct wait_graph *waits)
{
	const struct capture_info *info = &waits->table->capture->info;
	struct stop_span span = { INT64_MAX, 0 };

	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++) {
		const struct rank_state *state = &waits->states[rank];
		const struct host *host = waits->table->ranks[rank].host;

		if (!host || !rank_state_waits(state) || !state->operations->last_issue_ns)
			continue;

		int64_t issued_ns = hardware_hub_time_ns(host, state->operations->last_issue_ns);

		span.earliest_ns = MIN(span.earliest_ns, issued_ns);
		span.latest_ns = MAX(span.latest_ns, issued_ns);
	}
	if (span.earliest_ns <= span.latest_ns)
		return span;
	span.latest_ns = clamp_time(info->start_ns) - clamp_time(info->patience.known_stall_ns);
	span.earliest_ns = span.latest_ns - UNDATED_STALL_NS;
	return span;
}

static const char *name_device(struct arena *arena, const struct gpu_device *device)
{
	return *device->uuid ? arena_printf(arena, "%s (%s)", device->address, device->uuid)
			     : device->address;
}

static const char *describe_xid(struct arena *arena, const struct rank_table *table, uint32_t rank,
				const struct xid *xid)
{
	return arena_printf(arena, "Xid %u, %s ago: %s", xid->code,
			    wording_duration(arena, rank_table_age_ns(table, rank, xid->time_ns)),
			    xid_meaning(xid));
}

const char *hardware_describe_fault(const struct wait_graph *waits, uint32_t rank,
				    struct arena *arena)
{
	struct gpu_fault fault = gpu_fault_find(waits, rank);

	return arena_printf(
		arena, "its GPU %s has failed: %s", name_device(arena, fault.device),
		fault.xid ? describe_xid(arena, waits->table, rank, fault.xid)
			  : arena_printf(arena, "nvidia-smi says \"%s\"", fault.device->trouble));
}

/* The ranks of a host share its ports and its driver, so the same thing is said only once. */
static void add_line(struct evidence_writer *writer, const char *text, const char *next_step)
{
	struct finding *finding = writer->finding;

	for (uint32_t i = writer->first_line; i < finding->evidence_count; i++)
		if (text_equal(finding->evidence[i].text, text))
			return;
	if (finding->evidence_count - writer->first_line == HARDWARE_LINES_MAX) {
		writer->left_out++;
		return;
	}
	finding_add_evidence(finding, writer->arena, text);
	writer->next_step = writer->next_step ?: next_step;
}

static void explain_of_port(struct evidence_writer *writer, const struct rank_hardware *hardware,
			    const struct network_port *port, const char *trouble, bool advises)
{
	struct arena *arena = writer->arena;

	add_line(writer,
		 arena_printf(arena, "port %s on %s %s", port->name, hardware->host, trouble),
		 advises ? arena_printf(arena, "check the cable and the switch port of %s on %s",
					port->name, hardware->host)
			 : NULL);
}

static void explain_ports_down(struct evidence_writer *writer, const struct rank_hardware *hardware)
{
	for_each_item(port, hardware->last->ports, hardware->last->port_count)
		if (port->is_down)
			explain_of_port(writer, hardware, port,
					arena_printf(writer->arena,
						     "is %s, and the job has it open", port->state),
					true);
}

static bool has_risen_in_window(const struct rank_hardware *hardware,
				const struct network_port *port)
{
	for_each_item(before, hardware->first->ports, hardware->first->port_count)
		if (text_equal(before->name, port->name) && port->errors > before->errors)
			return true;
	return false;
}

/* An agent that stays knows its readings for earlier captures, as those of a watch. */
static bool has_risen_since_stop(const struct evidence_writer *writer, uint32_t rank,
				 const struct network_port *port)
{
	const struct host *host = writer->table->ranks[rank].host;

	return port->rose_by_ns &&
	       hardware_hub_time_ns(host, port->rose_by_ns) >= writer->stopped_ns &&
	       hardware_hub_time_ns(host, port->rose_after_ns) >=
		       writer->stopped_ns - PORT_READING_AGE_NS;
}

/* A port also counts errors when the other end has failed, so a link that is named says more. */
static void explain_port_errors(struct evidence_writer *writer,
				const struct rank_hardware *hardware)
{
	bool advises = !writer->finding->link_count;

	for_each_item(port, hardware->last->ports, hardware->last->port_count) {
		if (has_risen_in_window(hardware, port))
			explain_of_port(writer, hardware, port,
					"counted new errors while it was watched", advises);
		else if (!writer->have_most_risen &&
			 has_risen_since_stop(writer, hardware->rank, port))
			explain_of_port(writer, hardware, port,
					"counted new errors as the job stopped, or since", advises);
	}
}

/* These may be months old, so they give a next step only where the network is in doubt anyway. */
static void explain_odd_ports(struct evidence_writer *writer, const struct rank_hardware *hardware)
{
	const struct finding *finding = writer->finding;
	bool advises = !finding->link_count && (cause_has(finding->cause, TRAIT_BLAMES_NO_RANK) ||
						finding->cause == CAUSE_FELL_BEHIND);
	struct arena *arena = writer->arena;

	for_each_item(port, hardware->last->ports, hardware->last->port_count)
		if (!port->is_down && port->errors >= PORT_ERRORS_MIN &&
		    port->errors / PORT_ERRORS_FACTOR >= writer->usual_errors)
			explain_of_port(
				writer, hardware, port,
				arena_printf(arena,
					     "has counted %s, and most of the job's ports %s",
					     wording_count(arena, port->errors, "error"),
					     writer->usual_errors
						     ? arena_printf(arena, "at most %" PRIu64,
								    writer->usual_errors)
						     : "none"),
				advises);
}

static int compare_counts(const void *a, const void *b)
{
	return array_order(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void survey_ports(struct evidence_writer *writer)
{
	uint64_t *counts = NULL;
	uint32_t count = 0, risen_count = 0;

	for (uint32_t rank = 0; rank < writer->table->rank_count; rank++) {
		const struct gpu_state *gpu = rank_table_gpus(writer->table, rank).last;

		for (uint32_t i = 0; gpu && i < gpu->port_count; i++) {
			arena_push(writer->table->arena, counts, count, gpu->ports[i].errors);
			risen_count += has_risen_since_stop(writer, rank, &gpu->ports[i]);
		}
	}
	array_sort(counts, count, compare_counts);
	writer->usual_errors = count ? counts[(uint64_t)(count - 1) * 3 / 4] : 0;
	writer->have_most_risen = risen_count > 1 && risen_count > count / 2;
}

/* A busy host is slow to answer too, so a kernel or a link that has been named comes first. */
static void explain_silent_driver(struct evidence_writer *writer,
				  const struct rank_hardware *hardware)
{
	enum cause cause = writer->finding->cause;
	struct arena *arena = writer->arena;

	if (hardware->last->driver != DRIVER_SILENT)
		return;
	add_line(writer,
		 arena_printf(arena, "the GPU driver on %s does not answer nvidia-smi",
			      hardware->host),
		 cause == CAUSE_KERNEL_STUCK || cause == CAUSE_TRANSFER_STOPPED
			 ? NULL
			 : arena_printf(arena,
					"read the kernel log of %s; its GPUs may need a reset",
					hardware->host));
}

static void explain_of_device(struct evidence_writer *writer, const struct rank_hardware *hardware,
			      const struct gpu_device *device, const char *trouble)
{
	struct arena *arena = writer->arena;

	add_line(writer,
		 arena_printf(arena, "GPU %s of rank %u on %s %s", device->address, hardware->rank,
			      hardware->host, trouble),
		 arena_printf(arena, "check GPU %s on %s", name_device(arena, device),
			      hardware->host));
}

static void explain_device_errors(struct evidence_writer *writer,
				  const struct rank_hardware *hardware)
{
	struct arena *arena = writer->arena;

	for_each_item(device, hardware->last->devices, hardware->last->device_count) {
		if (device->xid_count && writer->finding->cause != CAUSE_GPU_FAULT)
			explain_of_device(
				writer, hardware, device,
				arena_printf(arena, "logged %s",
					     describe_xid(arena, writer->table, hardware->rank,
							  &device->xids[device->xid_count - 1])));
		if (device->uncorrected_errors)
			explain_of_device(
				writer, hardware, device,
				arena_printf(arena, "has had %s",
					     wording_count(arena, device->uncorrected_errors,
							   "uncorrected memory error")));
	}
}

static void explain_nccl_errors(struct evidence_writer *writer,
				const struct rank_hardware *hardware)
{
	const struct gpu_state *state = nccl_counters_latest(writer->table, hardware->rank);
	struct arena *arena = writer->arena;

	for (uint32_t i = 0; state && i < state->communicator_count; i++) {
		const struct communicator *own = &state->communicators[i];

		if (own->error || own->network_error)
			add_line(
				writer,
				arena_printf(
					arena, "NCCL has met %s%s in rank %u on %s",
					wording_nccl_error(arena, own->network_error ?: own->error),
					own->network_error ? " on the network" : "", hardware->rank,
					hardware->host),
				writer->finding->link_count
					? NULL
					: arena_printf(arena,
						       "read NCCL's warnings in the log of rank %u",
						       hardware->rank));
	}
}

static bool is_busy(const struct gpu_state *state)
{
	return state && state->device_count == 1 &&
	       state->devices->busy_percent >= GPU_BUSY_PERCENT;
}

/* A GPU that waits inside a collective spins, so one that idles is not inside. */
static void explain_idle_device(struct evidence_writer *writer,
				const struct rank_hardware *hardware)
{
	const struct gpu_device *device = hardware->last->devices;

	if (hardware->last->device_count == 1 && device->has_busy_percent &&
	    !device->busy_percent && 2 * writer->busy_count >= writer->table->rank_count)
		explain_of_device(writer, hardware, device, "is idle, while most others are busy");
}

static void explain_all(struct evidence_writer *writer)
{
	static void (*const checks[])(struct evidence_writer *, const struct rank_hardware *) = {
		explain_ports_down,    explain_silent_driver, explain_port_errors,
		explain_device_errors, explain_nccl_errors,   explain_odd_ports,
		explain_idle_device,
	};
	struct finding *finding = writer->finding;

	for_each_item(check, &checks[0], ARRAY_SIZE(checks)) {
		for_each_item(range, finding->ranks.ranges, finding->ranks.range_count) {
			for (uint32_t rank = range->first; rank <= range->last && !writer->left_out;
			     rank++) {
				struct rank_gpus gpus = rank_table_gpus(writer->table, rank);

				if (gpus.last)
					(*check)(writer,
						 &(struct rank_hardware){
							 rank,
							 writer->table->ranks[rank].host->name,
							 gpus.first, gpus.last });
			}
		}
	}
	if (writer->left_out)
		finding_add_evidence(finding, writer->arena,
				     "more stands out in their hardware: see `hangdx show --rank`");
	if (writer->next_step && finding->cause != CAUSE_GPU_FAULT)
		finding->next_step = writer->next_step;
}

/* Where only NCCL's counters speak, say what they cannot show. */
static void explain_limits(const struct wait_graph *waits, struct finding *finding,
			   struct arena *arena)
{
	uint32_t rank = finding->ranks.ranges->first;
	const struct rank_state *state = &waits->states[rank];

	if (!nccl_counters_latest(waits->table, rank) || state->operation ||
	    state->operations->knows & KNOWS_COMPLETIONS)
		return;
	if (finding->cause == CAUSE_GPU_WAIT)
		finding_add_evidence(
			finding, arena,
			"its GPU is behind the others', in an earlier kernel or in a send, "
			"receive or graph that NCCL does not count");
	else if (finding->cause == CAUSE_OPERATION_STUCK &&
		 !(state->operations->knows & KNOWS_GROUPS))
		finding_add_evidence(finding, arena,
				     "they have launched the same collectives; NCCL does not count "
				     "which have finished");
}

void hardware_explain(const struct wait_graph *waits, struct finding *finding, struct arena *arena)
{
	struct evidence_writer writer = { .table = waits->table,
					  .finding = finding,
					  .arena = arena };

	if (!cause_has(finding->cause, TRAIT_MAY_BE_HARDWARE))
		return;
	explain_limits(waits, finding, arena);
	writer.first_line = finding->evidence_count;
	for (uint32_t rank = 0; rank < waits->table->rank_count; rank++)
		writer.busy_count += is_busy(rank_table_gpus(waits->table, rank).last);
	writer.stopped_ns = hardware_find_stop(waits).earliest_ns;
	survey_ports(&writer);
	explain_all(&writer);
}

bool hardware_may_yet_tell(const struct rank_table *table, const struct verdict *verdict)
{
	bool matters = false;

	for_each_item(finding, verdict->findings, verdict->finding_count)
		matters |= cause_has(finding->cause, TRAIT_MAY_BE_HARDWARE) &&
			   finding->cause != CAUSE_GPU_FAULT;
	for (uint32_t rank = 0; matters && rank < table->rank_count; rank++) {
		const struct gpu_state *state = rank_table_gpus(table, rank).last;

		if (state && state->driver == DRIVER_ASKED)
			return true;
	}
	return false;
}
