// SPDX-License-Identifier: MIT
#include "protocol/gpu.h"

/* clang-format off */
const struct codec_type communicator_codec = CODEC_TYPE(communicator,
	CODEC_UINT(1, communicator, hash),
	CODEC_NUMBERS(2, communicator, launched, launched_count, COUNTED_KINDS),
	CODEC_UINT(3, communicator, rank),
	CODEC_UINT(4, communicator, size),
	CODEC_UINT(5, communicator, error),
	CODEC_UINT(6, communicator, kernels),
	CODEC_BOOL(7, communicator, is_in_graph),
	CODEC_BOOL(8, communicator, is_from_memory));

static const struct codec_type xid_codec = CODEC_TYPE(xid,
	CODEC_UINT(1, xid, code),
	CODEC_TEXT(2, xid, text),
	CODEC_INT(3, xid, time_ns),
	CODEC_BOOL(4, xid, names_process));

static const struct codec_type device_codec = CODEC_TYPE(gpu_device,
	CODEC_TEXT(1, gpu_device, address),
	CODEC_TEXT(2, gpu_device, uuid),
	CODEC_TEXT(3, gpu_device, name),
	CODEC_TEXT(4, gpu_device, trouble),
	CODEC_ARRAY(5, gpu_device, xids, xid_count, xid_codec, GPU_XIDS_MAX),
	CODEC_UINT(6, gpu_device, uncorrected_errors),
	CODEC_UINT(7, gpu_device, busy_percent),
	CODEC_BOOL(8, gpu_device, has_busy_percent));

static const struct codec_type port_codec = CODEC_TYPE(network_port,
	CODEC_TEXT(1, network_port, name),
	CODEC_TEXT(2, network_port, state),
	CODEC_UINT(3, network_port, traffic),
	CODEC_UINT(4, network_port, errors),
	CODEC_BOOL(5, network_port, is_down));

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

const struct communicator *gpu_state_communicator(const struct gpu_state *state, uint64_t hash)
{
	for (uint32_t i = 0; state && i < state->communicator_count; i++)
		if (state->communicators[i].hash == hash)
			return &state->communicators[i];
	return NULL;
}
