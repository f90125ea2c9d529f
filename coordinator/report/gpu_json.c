// SPDX-License-Identifier: MIT
#include "coordinator/report/gpu_json.h"

#include <inttypes.h>
#include <sys/param.h>

#define LISTED_SITES_MAX 64 /* of one row */

static json_t *json_of_word(uint64_t word)
{
	return json_sprintf("%#" PRIx64, word);
}

static json_t *json_of_call(const struct capture *capture, const struct gpu_call *call)
{
	json_t *words = json_array();

	for_each_item(word, call->arguments, call->argument_count)
		words = json_with_item(words, json_of_word(*word));

	/* clang-format off */
	json_t *json = json_pack("{ss ss so sI so so sI so so sI}",
		"name", call->name,
		"details", call->details,
		"arguments", words,
		"start_ns", (json_int_t)call->start_ns,
		"duration_ns", call->state ? json_of_count(call->duration_ns) : json_null(),
		"returned", call->state ? json_boolean(call->state == GPU_CALL_RETURNED) : json_null(),
		"result", (json_int_t)call->result,
		"communicator", call->communicator ? json_of_word(call->communicator) : json_null(),
		"sequence", call->sequence ? json_of_count(call->sequence) : json_null(),
		"tid", (json_int_t)call->tid);
	/* clang-format on */

	if (call->state != GPU_CALL_OPEN)
		return json;
	return json_with_key(
		json, "frames",
		json_of_frames(dictionary_stack(&capture->dictionary, call->stack_id)));
}

static json_t *json_of_calls(const struct capture *capture, const struct gpu_trace *trace)
{
	json_t *calls = json_array();

	for (uint32_t i = 0; trace && i < trace->call_count; i++)
		calls = json_with_item(calls, json_of_call(capture, &trace->calls[i]));
	return calls;
}

static json_t *json_of_row(const struct profile_row *row)
{
	json_t *sites = json_array();

	/* clang-format off */
	for_each_item(site, row->sites, MIN(row->site_count, LISTED_SITES_MAX))
		sites = json_with_item(sites, json_pack("{ss so so so}",
			"details", site->details,
			"count", json_of_count(site->timing.count),
			"total_ns", json_of_count(site->timing.total_ns),
			"frames", json_of_frames(site->stack)));
	return json_pack("{ss ss so so so so so sI so}",
		"name", row->name,
		"event", gpu_event_name(row->event),
		"count", json_of_count(row->timing.count),
		"total_ns", row->is_timed ? json_of_count(row->timing.total_ns) : json_null(),
		"median_ns", row->is_timed ? json_of_count(row->median_ns) : json_null(),
		"p99_ns", row->is_timed ? json_of_count(row->p99_ns) : json_null(),
		"longest_ns", row->is_timed ? json_of_count(row->timing.longest_ns) : json_null(),
		"site_count", (json_int_t)row->site_count,
		"sites", sites);
	/* clang-format on */
}

static json_t *json_of_rows(const struct gpu_profile *profile, bool are_kernels)
{
	json_t *rows = json_array();

	for_each_item(row, profile->rows, profile->row_count)
		if ((row->event == GPU_EVENT_KERNEL) == are_kernels)
			rows = json_with_item(rows, json_of_row(row));
	return rows;
}

static json_t *json_of_rank(const struct capture *capture, const struct profile_rank *rank)
{
	const struct process *process = rank->process;

	/* clang-format off */
	return json_pack("{so ss sI sb so so so so so so}",
		"rank", process->role == PROCESS_RANK ? json_integer(process->rank) : json_null(),
		"host", capture->hosts[process->host].name,
		"pid", (json_int_t)process->pid,
		"straggler", rank->is_straggler,
		"traced_ns", json_of_count(rank->traced_ns),
		"own_kernels_ns", json_of_count(rank->compute_ns),
		"nccl_kernels_ns", json_of_count(rank->communication_ns),
		"host_waits_ns", rank->has_untimed_waits ? json_null() : json_of_count(rank->waiting_ns),
		"nccl_calls", json_of_count(rank->exchange_count),
		"latest_calls", json_of_calls(capture, rank->latest));
	/* clang-format on */
}

json_t *gpu_json_of_profile(const struct capture *capture, const struct gpu_profile *profile)
{
	json_t *ranks = json_array(), *events = json_array();

	for_each_item(rank, profile->ranks, profile->rank_count)
		ranks = json_with_item(ranks, json_of_rank(capture, rank));
	for (int event = 0; event < GPU_EVENT_COUNT; event++)
		if (profile->events & 1U << event)
			events = json_with_item(events, json_string(gpu_event_name(event)));
	/* clang-format off */
	return json_pack("{so so s{so so so} ss so so so}",
		"events", events,
		"traced_ns", json_of_count(profile->traced_ns),
		"dropped",
			"events", json_of_count(profile->dropped_events),
			"stacks", json_of_count(profile->dropped_stacks),
			"spans", json_of_count(profile->dropped_spans),
		"straggler", profile->straggler,
		"kernels", json_of_rows(profile, true),
		"calls", json_of_rows(profile, false),
		"ranks", ranks);
	/* clang-format on */
}

static json_t *json_of_device(const struct gpu_device *device)
{
	json_t *xids = json_array();

	/* clang-format off */
	for_each_item(xid, device->xids, device->xid_count)
		xids = json_with_item(xids, json_pack("{sI sI ss sb}",
			"code", (json_int_t)xid->code,
			"time_ns", (json_int_t)xid->time_ns,
			"text", xid->text,
			"names_process", xid->names_process));
	return json_pack("{ss ss ss ss so sI so}",
		"address", device->address,
		"uuid", device->uuid,
		"name", device->name,
		"trouble", device->trouble,
		"busy_percent", device->has_busy_percent ? json_integer(device->busy_percent)
							 : json_null(),
		"uncorrected_errors", (json_int_t)device->uncorrected_errors,
		"xids", xids);
	/* clang-format on */
}

static json_t *json_of_end(const struct link_end *end)
{
	/* clang-format off */
	return json_pack("{ss sI sI ss sI so so so so}",
		"direction", end->is_send ? "send" : "recv",
		"rank", (json_int_t)end->rank,
		"peer", (json_int_t)end->peer,
		"adapter", end->adapter,
		"connection", (json_int_t)end->connection,
		"steps_wanted", json_of_count(end->base + end->step_count),
		"steps_by_gpu", json_of_count(end->base + end->by_gpu),
		"steps_offered", json_of_count(end->base + end->offered),
		"steps_completed", json_of_count(end->base + end->completed));
	/* clang-format on */
}

static json_t *json_of_communicator(const struct communicator *own)
{
	json_t *launched = json_object(), *ends = json_array();

	for_each_item(end, own->ends, own->end_count)
		ends = json_with_item(ends, json_of_end(end));
	for (int kind = 0; kind < COUNTED_KINDS; kind++)
		launched = json_with_key(launched, counted_collective_name(kind),
					 json_of_count(communicator_launched(own, kind)));
	/* clang-format off */
	return json_pack("{so sI sI so so sI so ss}",
		"hash", json_of_word(own->hash),
		"rank", (json_int_t)own->rank,
		"size", (json_int_t)own->size,
		"launched", launched,
		"finished", own->has_progress ? json_of_count(own->finished) : json_null(),
		"error", (json_int_t)(own->error ?: own->network_error),
		"link_ends", ends,
		"source", own->is_from_memory ? "memory" : "ras");
	/* clang-format on */
}

json_t *gpu_json_of_sample(const struct capture *capture, const struct sample *sample)
{
	static const char *const drivers[] = { [DRIVER_UNASKED] = "unasked",
					       [DRIVER_ASKED] = "asked",
					       [DRIVER_ANSWERED] = "answered",
					       [DRIVER_SILENT] = "silent" };
	const struct gpu_state *state = sample->gpu;

	if (!state)
		return json_null();

	json_t *devices = json_array(), *ports = json_array(), *communicators = json_array();

	for_each_item(device, state->devices, state->device_count)
		devices = json_with_item(devices, json_of_device(device));
	for_each_item(own, state->communicators, state->communicator_count)
		communicators = json_with_item(communicators, json_of_communicator(own));
	/* clang-format off */
	for_each_item(port, state->ports, state->port_count)
		ports = json_with_item(ports, json_pack("{ss ss so so}",
			"name", port->name,
			"state", port->state,
			"traffic_bytes", json_of_count(port->traffic),
			"errors", json_of_count(port->errors)));
	return json_pack("{ss so so so so}",
		"driver", drivers[state->driver],
		"devices", devices,
		"ports", ports,
		"communicators", communicators,
		"latest_calls", json_of_calls(capture, sample->gpu_trace));
	/* clang-format on */
}
