// SPDX-License-Identifier: MIT
#include "protocol/gpu.h"

/* clang-format off */
static const struct codec_type end_codec = CODEC_TYPE(link_end,
	CODEC_TEXT(1, link_end, adapter),
	CODEC_UINT(2, link_end, base),
	CODEC_UINT(3, link_end, sequence),
	CODEC_UINT(4, link_end, step_count),
	CODEC_UINT(5, link_end, by_gpu),
	CODEC_UINT(6, link_end, offered),
	CODEC_UINT(7, link_end, completed),
	CODEC_UINT(8, link_end, rank),
	CODEC_UINT(9, link_end, peer),
	CODEC_UINT(10, link_end, connection),
	CODEC_UINT(11, link_end, queue),
	CODEC_UINT(12, link_end, slice),
	CODEC_BOOL(13, link_end, is_send),
	CODEC_BOOL(14, link_end, is_untouched));

const struct codec_type communicator_codec = CODEC_TYPE(communicator,
	CODEC_UINT(1, communicator, hash),
	CODEC_NUMBERS(2, communicator, launched, launched_count, COUNTED_KINDS),
	CODEC_UINT(3, communicator, rank),
	CODEC_UINT(4, communicator, size),
	CODEC_UINT(5, communicator, error),
	CODEC_UINT(6, communicator, kernels),
	CODEC_BOOL(7, communicator, is_in_graph),
	CODEC_BOOL(8, communicator, is_from_memory),
	CODEC_ARRAY(9, communicator, ends, end_count, end_codec, GPU_LINK_ENDS_MAX),
	CODEC_UINT(10, communicator, network_error),
	CODEC_UINT(11, communicator, collectives),
	CODEC_BOOL(12, communicator, has_all_ends),
	CODEC_BOOL(13, communicator, is_aborted),
	CODEC_BOOL(14, communicator, has_progress),
	CODEC_BOOL(15, communicator, is_running),
	CODEC_UINT(16, communicator, finished));

const struct codec_type xid_codec = CODEC_TYPE(xid,
	CODEC_UINT(1, xid, code),
	CODEC_TEXT(2, xid, text),
	CODEC_INT(3, xid, time_ns),
	CODEC_BOOL(4, xid, names_process),
	CODEC_BOOL(5, xid, names_living),
	CODEC_UINT(6, xid, rank_tag));

static const struct codec_type device_codec = CODEC_TYPE(gpu_device,
	CODEC_TEXT(1, gpu_device, address),
	CODEC_TEXT(2, gpu_device, uuid),
	CODEC_TEXT(3, gpu_device, name),
	CODEC_TEXT(4, gpu_device, trouble),
	CODEC_ARRAY(5, gpu_device, xids, xid_count, xid_codec, GPU_XIDS_MAX),
	CODEC_UINT(6, gpu_device, uncorrected_errors),
	CODEC_UINT(7, gpu_device, busy_percent),
	CODEC_BOOL(8, gpu_device, has_busy_percent),
	CODEC_NUMBERS(9, gpu_device, ranks, rank_count, GPU_SHARERS_MAX));

const struct codec_type host_gpus_codec = CODEC_TYPE(host_gpus,
	CODEC_ARRAY(1, host_gpus, devices, device_count, device_codec, GPU_DEVICES_MAX),
	CODEC_BOOL(2, host_gpus, knows_all_ranks));

static const struct codec_type port_codec = CODEC_TYPE(network_port,
	CODEC_TEXT(1, network_port, name),
	CODEC_TEXT(2, network_port, state),
	CODEC_UINT(3, network_port, traffic),
	CODEC_UINT(4, network_port, errors),
	CODEC_BOOL(5, network_port, is_down),
	CODEC_INT(6, network_port, rose_after_ns),
	CODEC_INT(7, network_port, rose_by_ns));

const struct codec_type gpu_state_codec = CODEC_TYPE(gpu_state,
	CODEC_ARRAY(1, gpu_state, communicators, communicator_count, communicator_codec,
		    GPU_COMMUNICATORS_MAX),
	CODEC_ARRAY(2, gpu_state, devices, device_count, device_codec, GPU_DEVICES_MAX),
	CODEC_ARRAY(3, gpu_state, ports, port_count, port_codec, GPU_PORTS_MAX),
	CODEC_ENUM(4, gpu_state, driver, DRIVER_SILENT),
	CODEC_UINT(5, gpu_state, reading));
/* clang-format on */

const char *counted_collective_name(enum counted_collective kind)
{
	static const char *const names[COUNTED_KINDS] = {
		[COUNTED_BROADCAST] = "broadcast",   [COUNTED_REDUCE] = "reduce",
		[COUNTED_ALL_GATHER] = "all_gather", [COUNTED_REDUCE_SCATTER] = "reduce_scatter",
		[COUNTED_ALL_REDUCE] = "all_reduce",
	};

	return names[kind];
}

uint64_t communicator_launched(const struct communicator *communicator,
			       enum counted_collective kind)
{
	return kind < communicator->launched_count ? communicator->launched[kind] : 0;
}

uint64_t communicator_total(const struct communicator *communicator)
{
	uint64_t total = 0;

	for_each_item(count, communicator->launched, communicator->launched_count)
		total += *count;
	return total;
}

const struct link_end *communicator_find_end(const struct communicator *communicator,
					     const struct link_end *like, uint32_t likely)
{
	for (uint32_t i = 0; i < communicator->end_count; i++) {
		const struct link_end *end =
			&communicator->ends[(likely + i) % communicator->end_count];

		if (end->peer == like->peer && end->connection == like->connection &&
		    end->is_send == like->is_send && end->rank == like->rank)
			return end;
	}
	return NULL;
}

const struct communicator *gpu_state_communicator(const struct gpu_state *state, uint64_t hash)
{
	for (uint32_t i = 0; state && i < state->communicator_count; i++)
		if (state->communicators[i].hash == hash)
			return &state->communicators[i];
	return NULL;
}
