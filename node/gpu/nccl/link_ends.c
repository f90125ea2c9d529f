// SPDX-License-Identifier: MIT
#include "node/gpu/nccl/link_ends.h"

#include <sys/param.h>

#include "base/text.h"

#define NAME_BYTES_MAX 64
#define CHANNELS_MAX 256
#define ADAPTERS_MAX 1024
#define FAILED_WORK_DEPTH_MAX 64

/* NCCL's own constants, the same from 2.24 to 2.32. */
#define SLOT_COUNT 8
#define CONNECTORS_PER_PEER 2
#define TRANSPORT_NETWORK 2
#define STATE_IN_PROGRESS 2
#define PATTERN_RING_TWICE 1 /* and only the plain ring comes before it */
#define PROTOCOL_LL 0
#define PROTOCOL_SIMPLE 2
#define LL_LINE_BYTES 16

/* The reading of one communicator. @values has the latest of each struct that was read. */
struct reading {
	struct link_reader *reader;
	struct communicator *own;
	uint64_t values[NCCL_MEMBER_COUNT];
	uint64_t queues[GPU_LINK_ENDS_MAX]; /* by end: the adapter's queue of receives, or 0 */
	char network[NAME_BYTES_MAX];
	const char *adapter_name; /* of the last that was asked for */
	uint64_t adapter;
};

static int read_struct(struct reading *reading, uint64_t address, enum nccl_member first,
		       enum nccl_member last)
{
	if (reading->reader->struct_count == LINK_STRUCTS_MAX)
		return -E2BIG;
	reading->reader->struct_count++;
	return nccl_read_members(reading->reader->target, reading->reader->layout, address, first,
				 last, reading->values);
}

static struct nccl_place place_of(const struct reading *reading, enum nccl_member member)
{
	return reading->reader->layout->members[member];
}

static bool uses_sockets(const struct reading *reading)
{
	return text_equal(reading->network, "Socket");
}

/* A plugin keeps its adapters' names to itself. Those go by what NCCL's log calls them. */
static const char *name_adapter(struct reading *reading, uint64_t number)
{
	const struct nccl_layout *layout = reading->reader->layout;
	bool is_socket = uses_sockets(reading);
	enum nccl_member whole = is_socket ? NCCL_SOCKET_ADAPTER : NCCL_VERBS_ADAPTER;
	enum nccl_member member = is_socket ? NCCL_SOCKET_ADAPTER_NAME : NCCL_VERBS_ADAPTER_NAME;
	uint64_t table = is_socket			      ? layout->socket_adapters
			 : text_equal(reading->network, "IB") ? layout->verbs_adapters
							      : 0;
	struct arena *arena = reading->reader->arena;
	char name[NAME_BYTES_MAX];

	if (reading->adapter_name && reading->adapter == number)
		return reading->adapter_name;
	if (!table || !place_of(reading, member).size || number >= ADAPTERS_MAX ||
	    target_read_string(reading->reader->target,
			       table + number * place_of(reading, whole).size +
				       place_of(reading, member).offset,
			       sizeof(name), name))
		name[0] = '\0';
	reading->adapter = number;
	reading->adapter_name =
		*name ? arena_printf(arena, "%s", name)
		      : arena_printf(arena, "NET/%s/%d", reading->network, (int)number);
	return reading->adapter_name;
}

/* Say which link @connection is an end of. Return: 0, -ENOENT if it is none, or an errno. */
static int read_connection(struct reading *reading, uint64_t connection, struct link_end *ret)
{
	const uint64_t *values = reading->values;
	int result = read_struct(reading, connection, NCCL_CONNECTION_SENDS, NCCL_CONNECTION_END);

	if (result || values[NCCL_CONNECTION_TRANSPORT] != TRANSPORT_NETWORK)
		return result ?: -ENOENT;

	bool is_send = values[NCCL_CONNECTION_SENDS];
	int shift = is_send ? 0 : NCCL_RECEIVER_RANK - NCCL_SENDER_RANK;
	const uint64_t *own = values + shift;

	result = read_struct(reading, values[NCCL_CONNECTION_END], NCCL_SENDER_RANK + shift,
			     is_send ? NCCL_SENDER_STEP : NCCL_RECEIVER_QUEUE);
	if (result || MAX(own[NCCL_SENDER_RANK], own[NCCL_SENDER_PEER]) >= reading->own->size ||
	    own[NCCL_SENDER_CHANNEL] >= CHANNELS_MAX ||
	    own[NCCL_SENDER_INDEX] >= CONNECTORS_PER_PEER)
		return result ?: -EFAULT;
	*ret = (struct link_end){
		.adapter = name_adapter(reading, own[NCCL_SENDER_ADAPTER]),
		.rank = own[NCCL_SENDER_RANK],
		.peer = own[NCCL_SENDER_PEER],
		.connection =
			own[NCCL_SENDER_CHANNEL] * CONNECTORS_PER_PEER + own[NCCL_SENDER_INDEX],
		.is_send = is_send,
	};
	return 0;
}

static int add_end(struct reading *reading, const struct link_end *end)
{
	struct communicator *own = reading->own;

	if (reading->reader->end_count == GPU_LINK_ENDS_MAX)
		return -E2BIG;
	reading->reader->end_count++;
	reading->queues[own->end_count] = end->is_send ? 0 : reading->values[NCCL_RECEIVER_QUEUE];
	arena_push(reading->reader->arena, own->ends, own->end_count, *end);
	return reading->reader->arena->failed ? -ENOMEM : 0;
}

/* With LL, the GPU gives a step's size first, and then stamps each line of it with the step. */
static int has_stamped(struct reading *reading, uint64_t step)
{
	const uint64_t *values = reading->values;
	struct target *target = reading->reader->target;
	uint32_t buffer_size, line[LL_LINE_BYTES / sizeof(uint32_t)];
	uint64_t buffer, slot = step % SLOT_COUNT;
	int result = read_struct(
		reading,
		values[NCCL_MAILBOX_SLOTS] +
			slot * (place_of(reading, NCCL_MAILBOX_SLOTS).size / SLOT_COUNT),
		NCCL_SLOT_SIZE, NCCL_SLOT_SIZE);
	int32_t size = result ? 0 : (int32_t)values[NCCL_SLOT_SIZE];

	if (size <= 0)
		return result ?: size == 0;
	return target_read_u64(target, values[NCCL_SENDER_BUFFERS], &buffer)
		       ?: target_read(target, values[NCCL_SENDER_BUFFER_SIZES], sizeof(buffer_size),
				      &buffer_size)
		       ?: target_read(target,
				      buffer + slot * (buffer_size / SLOT_COUNT) +
					      (size - 1) / LL_LINE_BYTES * (uint64_t)LL_LINE_BYTES,
				      sizeof(line), line)
		       ?: line[1] == (uint32_t)(step + 1) && line[3] == line[1];
}

/*
 * InfiniBand takes no data until the receiver has asked for it, and over a dead link it never does.
 * So what the GPU has produced counts, and not only what the network has taken.
 */
static int read_produced(struct reading *reading, struct link_end *end)
{
	const uint64_t *values = reading->values;
	int result = read_struct(reading, values[NCCL_SENDER_MAILBOX], NCCL_MAILBOX_TAIL,
				 NCCL_MAILBOX_SLOTS);
	uint32_t most = MIN(end->step_count, end->completed + SLOT_COUNT);

	end->by_gpu = end->offered;
	if (result)
		return result;
	if (values[NCCL_WORK_PROTOCOL] != PROTOCOL_LL) {
		uint64_t tail = MAX(values[NCCL_MAILBOX_TAIL], end->base) - end->base;

		end->by_gpu = MAX(MIN(tail, end->step_count), end->offered);
		return 0;
	}
	while (end->by_gpu < most && (result = has_stamped(reading, end->base + end->by_gpu)) > 0)
		end->by_gpu++;
	return MIN(result, 0);
}

/* In these, every GPU begins by sending data of its own. */
static bool sends_first(const struct reading *reading)
{
	uint64_t kind = reading->values[NCCL_WORK_KIND];

	return reading->values[NCCL_WORK_PATTERN] <= PATTERN_RING_TWICE &&
	       kind >= COUNTED_ALL_GATHER && kind <= COUNTED_ALL_REDUCE;
}

static int read_part(struct reading *reading, uint64_t address)
{
	const uint64_t *values = reading->values;
	struct link_end end;
	int result = read_struct(reading, address, NCCL_PART_CONNECTION, NCCL_PART_DONE)
			     ?: read_connection(reading, values[NCCL_PART_CONNECTION], &end);

	if (result)
		return result == -ENOENT ? 0 : result;

	/* The lowest bit marks a send or a receive. Collectives are numbered from 0. */
	bool is_transfer = values[NCCL_WORK_NUMBER] & 1;
	uint32_t steps = values[NCCL_PART_STEPS];
	uint32_t posted = MIN(values[NCCL_PART_POSTED], steps);
	uint32_t transmitted = MIN(values[NCCL_PART_TRANSMITTED], steps);
	uint32_t done = MIN(values[NCCL_PART_DONE], steps);

	end.sequence = is_transfer ? 0 : (values[NCCL_WORK_NUMBER] >> 1) + 1;
	end.base = values[NCCL_PART_BASE];
	end.step_count = steps;
	end.slice = values[NCCL_WORK_SLICE];
	if (end.is_send) {
		end.offered = transmitted;
		end.completed = done;
		end.is_untouched = read_produced(reading, &end) == 0 && posted && !end.by_gpu &&
				   (is_transfer || sends_first(reading));
	} else {
		end.offered = posted;
		end.completed = MIN(values[NCCL_PART_RECEIVED], steps);
		end.by_gpu = done;
		/* With the other protocols, a plugin may complete a receive before it has data. */
		end.is_untouched = is_transfer && transmitted && !done &&
				   values[NCCL_WORK_PROTOCOL] == PROTOCOL_SIMPLE;
	}
	return add_end(reading, &end);
}

/* Return: 0 if all work in progress among the first @depth of the list at @work was read. */
static int read_work(struct reading *reading, uint64_t work, uint32_t depth)
{
	const uint64_t *values = reading->values;
	uint32_t part_size = place_of(reading, NCCL_PART).size;
	int result = 0;

	for (; work && depth && !result; work = values[NCCL_WORK_NEXT], depth--) {
		result = read_struct(reading, work, NCCL_WORK_PARTS, NCCL_WORK_NEXT);
		if (result || values[NCCL_WORK_PART_COUNT] >
				      place_of(reading, NCCL_WORK_PARTS).size / part_size)
			return result ?: -EFAULT;
		if (values[NCCL_WORK_STATE] != STATE_IN_PROGRESS)
			continue;
		for (uint64_t i = 0; i < values[NCCL_WORK_PART_COUNT] && !result; i++)
			result = read_part(reading, values[NCCL_WORK_PARTS] + i * part_size);
	}
	return result ?: work ? -E2BIG : 0;
}

static int add_if_idle(struct reading *reading, uint64_t connection, uint32_t busy_count)
{
	struct link_end end;
	int result = read_connection(reading, connection, &end);

	if (result)
		return result == -ENOENT ? 0 : result;
	for_each_item(busy, reading->own->ends, busy_count)
		if (busy->is_send && busy->peer == end.peer && busy->connection == end.connection)
			return 0;
	end.base = reading->values[NCCL_SENDER_STEP];
	return end.base ? add_end(reading, &end) : 0;
}

static int scan_channel(struct reading *reading, const char *peers, uint32_t busy_count)
{
	struct nccl_place senders = place_of(reading, NCCL_PEER_SENDERS);
	size_t peer_size = place_of(reading, NCCL_PEER).size;
	size_t size = peer_size * reading->own->size;
	size_t proxy = place_of(reading, NCCL_CONNECTOR_PROXY).offset;
	int result = 0;

	for (size_t i = 0; i < (size_t)reading->own->size * CONNECTORS_PER_PEER && !result; i++) {
		size_t at = i / CONNECTORS_PER_PEER * peer_size + senders.offset +
			    i % CONNECTORS_PER_PEER * (senders.size / CONNECTORS_PER_PEER);
		size_t connected_at = at + place_of(reading, NCCL_CONNECTOR_IS_CONNECTED).offset;
		size_t own_at = at + proxy + place_of(reading, NCCL_PROXY_IS_OWN).offset;
		size_t connection_at = at + proxy + place_of(reading, NCCL_PROXY_CONNECTION).offset;
		uint32_t is_connected, is_own;
		uint64_t connection;

		if (MAX(connected_at, MAX(own_at, connection_at)) + sizeof(connection) > size)
			return -EFAULT;
		memcpy(&is_connected, peers + connected_at, sizeof(is_connected));
		memcpy(&is_own, peers + own_at, sizeof(is_own));
		memcpy(&connection, peers + connection_at, sizeof(connection));
		if (is_connected && is_own)
			result = add_if_idle(reading, connection, busy_count);
	}
	return result;
}

/*
 * A send to a socket is done once the kernel has the data. If that is lost, the sender has no work
 * left to show for it, and only its connection still has the count.
 */
static int read_idle_senders(struct reading *reading)
{
	struct link_reader *reader = reading->reader;
	uint64_t channels[CHANNELS_MAX];
	size_t count = MIN(place_of(reading, NCCL_SHARED_PEERS).size / sizeof(*channels),
			   ARRAY_SIZE(channels));
	size_t size = (size_t)place_of(reading, NCCL_PEER).size * reading->own->size;
	_cleanup_(freep) char *peers = size <= LINK_SCAN_BYTES_MAX ? malloc(size) : NULL;
	uint32_t busy_count = reading->own->end_count;
	int result = !peers ? -E2BIG
			    : target_read(reader->target, reading->values[NCCL_SHARED_PEERS],
					  count * sizeof(*channels), channels);

	for (size_t i = 0; i < count && !result; i++) {
		if (!channels[i])
			continue;
		reader->scanned_bytes += size;
		result = reader->scanned_bytes > LINK_SCAN_BYTES_MAX
				 ? -E2BIG
				 : target_read(reader->target, channels[i], size, peers)
					   ?: scan_channel(reading, peers, busy_count);
	}
	return result;
}

/* Receives that share a queue of the adapter end together or in order, whoever sends. */
static void number_queues(struct reading *reading)
{
	struct link_end *ends = reading->own->ends;

	for (uint32_t i = 0; i < reading->own->end_count; i++)
		for (uint32_t first = 0; reading->queues[i] && first < i && !ends[i].queue; first++)
			if (reading->queues[first] == reading->queues[i])
				ends[i].queue = ends[first].queue = first + 1;
}

static int read_network(struct reading *reading)
{
	struct target *target = reading->reader->target;
	uint32_t is_aborted = 0;
	uint64_t name;
	int result = target_read(target, reading->values[NCCL_PROXY_ABORT_FLAG], sizeof(is_aborted),
				 &is_aborted)
			     ?: target_read_u64(target, reading->values[NCCL_PROXY_NETWORK], &name)
			     ?: target_read_string(target, name, sizeof(reading->network),
						   reading->network);

	reading->own->is_aborted = is_aborted;
	return result;
}

void link_ends_read(struct link_reader *reader, uint64_t address, uint64_t shared,
		    struct communicator *own)
{
	struct reading reading = { .reader = reader, .own = own };
	const uint64_t *values = reading.values;

	/* Communicators that were split from one may share its connections, and its ranks. */
	if (read_struct(&reading, shared, NCCL_SHARED_OWNER, NCCL_SHARED_PROXY) ||
	    values[NCCL_SHARED_OWNER] != address ||
	    read_struct(&reading, values[NCCL_SHARED_PROXY], NCCL_PROXY_NETWORK,
			NCCL_PROXY_LISTS) ||
	    read_struct(&reading, values[NCCL_PROXY_LISTS], NCCL_LIST_ACTIVE, NCCL_LIST_FREE))
		return;
	own->network_error = nccl_error_of(values[NCCL_PROXY_ERROR]);
	/* After an abort, kernels run through their steps with no data. */
	if (!(values[NCCL_LIST_ACTIVE] || values[NCCL_LIST_FREE]) || read_network(&reading) ||
	    own->is_aborted)
		return;
	own->collectives = values[NCCL_SHARED_COLLECTIVES];
	/* The thread ends at an error. It has just freed the work that failed, in mid-progress. */
	if (own->network_error) {
		read_work(&reading, values[NCCL_LIST_FREE], FAILED_WORK_DEPTH_MAX);
		return;
	}
	own->has_all_ends = read_work(&reading, values[NCCL_LIST_ACTIVE], GPU_LINK_ENDS_MAX) == 0 &&
			    (!uses_sockets(&reading) || read_idle_senders(&reading) == 0);
	number_queues(&reading);
}
