// SPDX-License-Identifier: MIT
#include "node/inject/library/operations.h"

#include <string.h>
#include <unistd.h>

#define PACE_PERIOD_GAPS 2000
#define LINK_PROBES_MAX 8
#define LINK_NONE RECORDS_LINKS
#define STEP_BITS 64 /* NCCL keeps at most 8 steps of a connection under way */

static const union handle nothing;

/* Memory stays with its slot, since a late event may still write to it. */
static struct communicator_record *memories[RECORDS_COMMUNICATORS];
static bool is_taken[RECORDS_COMMUNICATORS];
static int own_pid;

static struct communicator_record *communicator_of(union handle handle)
{
	return shared_load(hangdx_records.communicators[handle.slot]);
}

union handle operations_open(const struct profiler_setup *setup)
{
	own_pid = getpid();
	for (unsigned int slot = 0; slot < RECORDS_COMMUNICATORS; slot++) {
		if (!shared_claim(is_taken[slot], true))
			continue;
		if (memories[slot])
			memset(memories[slot], 0, sizeof(*memories[slot]));
		memories[slot] = memories[slot] ?: library_reserve(sizeof(*memories[slot]));
		if (!memories[slot])
			break;
		memories[slot]->head = (struct communicator_head){ .hash = setup->hash,
								   .rank = setup->rank,
								   .size = setup->size };
		shared_store(hangdx_records.communicators[slot], memories[slot]);
		return handle_make(HANDLE_CONTEXT, slot, 0);
	}
	shared_store(hangdx_records.has_lost_events, true);
	return nothing;
}

void operations_close(union handle context)
{
	if (handle_kind(context) != HANDLE_CONTEXT)
		return;
	shared_store(hangdx_records.communicators[context.slot], NULL);
	shared_store(is_taken[context.slot], false);
}

/* Threads may race here, and then lose one gap of many. */
static int64_t note_pace(void)
{
	struct pace_record *pace = &hangdx_records.pace;
	int64_t now_ns = library_now_ns(), latest_ns = shared_load(pace->latest_ns);

	if (now_ns == latest_ns)
		return now_ns;
	shared_store(pace->latest_ns, now_ns);
	if (!latest_ns)
		return now_ns;

	uint64_t count = shared_add(pace->gap_count, 1);
	int64_t *longest_ns = &pace->longest_gaps_ns[count / PACE_PERIOD_GAPS % 2];

	if (count % PACE_PERIOD_GAPS == 0 || now_ns - latest_ns > shared_load(*longest_ns))
		shared_store(*longest_ns, now_ns - latest_ns);
	return now_ns;
}

/* Return: which send or receive with @peer this is, or 0 once there are too many peers. */
static uint64_t count_transfer(struct communicator_record *own, uint32_t peer, bool is_receive)
{
	for (uint32_t i = 0; i < RECORDS_PEERS && !shared_load(own->head.has_more_peers); i++) {
		struct peer_record *record = &own->peers[(peer + i) % RECORDS_PEERS];

		if (!shared_load(record->key))
			shared_claim(record->key, peer + 1);
		if (shared_load(record->key) == peer + 1)
			return shared_add(record->counts[is_receive], 1);
	}
	shared_store(own->head.has_more_peers, true);
	return 0;
}

static void copy_word(char *to, const char *from, size_t size)
{
	size_t length = from ? strnlen(from, size) : 0;

	if (length)
		memcpy(to, from, length);
}

static void describe_collective(struct communicator_record *own, const struct profiler_event *event,
				struct operation_record *ret)
{
	ret->sequence = shared_add(own->head.collectives, 1);
	ret->elements = event->collective.elements;
	ret->is_silent = !event->collective.channel_count;
	copy_word(ret->function, event->collective.function, sizeof(ret->function));
	copy_word(ret->type, event->collective.type, sizeof(ret->type));
}

static void describe_transfer(struct communicator_record *own, const struct profiler_event *event,
			      struct operation_record *ret)
{
	copy_word(ret->function, event->transfer.function, sizeof(ret->function));
	copy_word(ret->type, event->transfer.type, sizeof(ret->type));
	ret->kind = *ret->function == 'S' ? RECORD_SEND : RECORD_RECEIVE;
	ret->peer = event->transfer.peer;
	ret->sequence = count_transfer(own, ret->peer, ret->kind == RECORD_RECEIVE);
	ret->elements = event->transfer.elements;
	ret->is_silent = ret->peer == own->head.rank;
}

static bool is_unfinished(struct communicator_record *own, struct operation_record *operation)
{
	uint16_t started = shared_load(operation->started_channels);

	if (started)
		return started != shared_load(operation->stopped_channels);
	return !operation->is_silent && operation->number > shared_load(own->head.newest_started);
}

/* The oldest unfinished operation is the one that matters, so a full ring turns the newest away. */
static union handle enqueue(union handle context, uint64_t type, const struct profiler_event *event)
{
	struct communicator_record *own =
		handle_kind(context) == HANDLE_CONTEXT ? communicator_of(context) : NULL;

	if (!own)
		return nothing;

	struct operation_record fresh = { .number = shared_add(own->head.enqueued, 1),
					  .enqueued_ns = note_pace() };
	struct operation_record *slot = &own->operations[fresh.number % RECORDS_OPERATIONS];

	if (type == PROFILE_COLLECTIVE)
		describe_collective(own, event, &fresh);
	else
		describe_transfer(own, event, &fresh);
	if (is_unfinished(own, slot))
		shared_store(own->head.newest_unrecorded, fresh.number);
	else
		*slot = fresh;
	return handle_make(HANDLE_OPERATION, context.slot, fresh.number);
}

static struct operation_record *operation_of(struct communicator_record *own, union handle handle)
{
	struct operation_record *operation = &own->operations[handle.number % RECORDS_OPERATIONS];

	return operation->number == handle.number ? operation : NULL;
}

/* One thread of NCCL's reports all channels and steps of a communicator, so these need no lock. */
#define count_one(place) shared_store(place, (place) + 1)

static union handle start_channel(struct communicator_record *own, union handle parent)
{
	struct operation_record *operation = operation_of(own, parent);

	if (operation && !operation->started_channels)
		operation->started_ns = library_now_ns();
	if (operation)
		count_one(operation->started_channels);
	if (parent.number > own->head.newest_started)
		shared_store(own->head.newest_started, parent.number);
	count_one(own->head.started_channels);
	return handle_make(HANDLE_CHANNEL, parent.slot, parent.number);
}

static void stop_channel(struct communicator_record *own, union handle handle)
{
	struct operation_record *operation = operation_of(own, handle);

	if (operation)
		count_one(operation->stopped_channels);
	count_one(own->head.stopped_channels);
	if (!operation || operation->stopped_channels == operation->started_channels)
		note_pace();
}

static union handle start_proxy(struct communicator_record *own, union handle parent,
				const struct profiler_event *event)
{
	const struct operation_record *operation = operation_of(own, parent);
	union link_key key = { .peer = event->proxy.peer,
			       .channel = event->proxy.channel % RECORDS_CHANNELS,
			       .is_send = event->proxy.is_send != 0,
			       .is_transfer = operation && operation->kind != RECORD_COLLECTIVE,
			       .is_used = true };
	uint64_t first = library_scatter(key.word) >> 48;

	for (uint64_t i = 0; operation && i < LINK_PROBES_MAX; i++) {
		uint64_t index = (first + i) % RECORDS_LINKS;

		if (!own->links[index].key.word)
			shared_store(own->links[index].key.word, key.word);
		if (own->links[index].key.word == key.word)
			return handle_make(HANDLE_PROXY, parent.slot, index);
	}
	return handle_make(HANDLE_PROXY, parent.slot, LINK_NONE);
}

static void mark_step(struct communicator_record *own, union handle step, bool is_waiting)
{
	uint64_t index = step.number / STEP_BITS, bit = UINT64_C(1) << step.number % STEP_BITS;

	if (index >= RECORDS_LINKS)
		return;

	uint64_t *steps = &own->links[index].waiting_steps;

	shared_store(*steps, is_waiting ? *steps | bit : *steps & ~bit);
}

bool operations_is_proxied(uint64_t type, const struct profiler_event *event)
{
	return type == PROFILE_PROXY && event->proxy.pid != own_pid;
}

union handle operations_start(union handle context, union handle parent, uint64_t type,
			      const struct profiler_event *event)
{
	if (type == PROFILE_COLLECTIVE || type == PROFILE_TRANSFER)
		return enqueue(context, type, event);

	enum handle_kind kind = handle_kind(parent);
	struct communicator_record *own = kind ? communicator_of(parent) : NULL;

	if (own && type == PROFILE_STEP && kind == HANDLE_PROXY)
		return handle_make(HANDLE_STEP, parent.slot,
				   (uint64_t)parent.number * STEP_BITS +
					   (unsigned int)event->step.number % STEP_BITS);
	if (!own || kind != HANDLE_OPERATION || operations_is_proxied(type, event))
		return nothing;
	if (type == PROFILE_CHANNEL)
		return start_channel(own, parent);
	return type == PROFILE_PROXY ? start_proxy(own, parent, event) : nothing;
}

void operations_note(union handle handle, int state)
{
	struct communicator_record *own =
		handle_kind(handle) == HANDLE_STEP ? communicator_of(handle) : NULL;

	if (own)
		mark_step(own, handle,
			  state == PROFILE_SEND_AWAITS_PEER || state == PROFILE_SEND_IN_FLIGHT ||
				  state == PROFILE_RECEIVE_POSTED);
}

void operations_stop(union handle handle)
{
	enum handle_kind kind = handle_kind(handle);
	struct communicator_record *own = kind ? communicator_of(handle) : NULL;

	if (own && kind == HANDLE_CHANNEL) {
		stop_channel(own, handle);
	} else if (own && kind == HANDLE_STEP) {
		mark_step(own, handle, false);
		count_one(own->head.finished_steps);
	}
}

bool operations_are_running(void)
{
	for (unsigned int slot = 0; slot < RECORDS_COMMUNICATORS; slot++) {
		struct communicator_record *own = shared_load(hangdx_records.communicators[slot]);

		if (own && shared_load(own->head.started_channels) !=
				   shared_load(own->head.stopped_channels))
			return true;
	}
	return false;
}
