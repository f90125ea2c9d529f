// SPDX-License-Identifier: MIT
#include "node/waits/traffic_source.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "node/process/network.h"
#include "node/process/procfs.h"
#include "node/waits/call.h"
#include "node/waits/descriptors.h"
#include "node/waits/epoll_set.h"
#include "node/waits/tcp_counters.h"

#define TABLE_LASTS_NS (250 * NS_PER_MS)

/* One reading of a network serves each of its processes once. */
struct network_table {
	struct tcp_counters counters;
	uint64_t network;
	int64_t read_ns;
	int result;
};

struct traffic {
	struct tcp_counters sockets; /* as the last sample saw them */
	uint64_t sent_bytes;
	uint64_t received_bytes;
	int64_t counted_ns; /* when that sample ended; 0 before the first */
	int transport_set;  /* the epoll set of its connections to other ranks, or 0 */
};

struct socket_search {
	const struct target *target;
	struct network_table *table;
	struct tcp_counters found;
	int64_t counted_ns;
	int parent_fd;
	bool has_table;
};

static void refresh_table(struct socket_search *search)
{
	struct network_table *table = search->table;
	uint64_t network = network_of(search->target);

	search->has_table = true;
	if (table->network == network && table->read_ns > search->counted_ns &&
	    clock_monotonic_ns() - table->read_ns < TABLE_LASTS_NS)
		return;
	table->result = tcp_counters_read(&table->counters, search->target);
	table->network = network;
	table->read_ns = clock_monotonic_ns();
}

/* A forked worker has all of its rank's sockets, and uses none of them. */
static bool is_inherited(const struct socket_search *search, const struct descriptor *descriptor)
{
	struct descriptor parents;

	parents.proc_fd = search->parent_fd;
	parents.number = descriptor->number;
	return search->parent_fd >= 0 && descriptor_read_link(&parents) &&
	       text_equal(parents.link, descriptor->link);
}

static bool note_socket(void *data, const struct descriptor *descriptor)
{
	struct socket_search *search = data;
	uint64_t inode;

	if (!descriptor_inode(descriptor, "socket", &inode))
		return true;
	if (!search->has_table)
		refresh_table(search);

	const struct tcp_counter *counter = tcp_counters_find(&search->table->counters, inode);

	return !search->table->result && (!counter || is_inherited(search, descriptor) ||
					  tcp_counters_add(&search->found, counter));
}

static void add_gains(struct traffic *traffic, const struct tcp_counters *sockets)
{
	static const struct tcp_counter unused;

	for_each_item(now, sockets->items, sockets->count) {
		const struct tcp_counter *before =
			tcp_counters_find(&traffic->sockets, now->inode) ?: &unused;

		traffic->sent_bytes += now->sent_bytes - MIN(before->sent_bytes, now->sent_bytes);
		traffic->received_bytes +=
			now->received_bytes - MIN(before->received_bytes, now->received_bytes);
	}
}

static int find_transport_set(const struct evidence_context *context)
{
	for_each_item(thread, context->sample->threads, context->sample->thread_count) {
		const struct stack *stack =
			thread->state == THREAD_SLEEPING
				? dictionary_stack(context->dictionary, thread->activity->stack_id)
				: NULL;
		struct call call;

		for (uint32_t i = 0; stack && i < stack->frame_count; i++)
			if (library_name_is(NAME_TRANSPORT_FUNCTION, stack->frames[i].function) &&
			    !call_read(context->target, thread->tid, &call) &&
			    call.class == SYSCALL_EVENTS)
				return (int)call.arguments[0];
	}
	return 0;
}

/* Where no recorder counts a rank's operations, as under JAX, their bytes show that they go on. */
static uint64_t count_peer_bytes(struct traffic *traffic, const struct evidence_context *context)
{
	int numbers[EPOLL_MEMBERS_MAX];
	uint64_t bytes = 0, inode;

	if (evidence_is_auxiliary(context) || context->sample->recorder || !traffic->sockets.count)
		return 0;
	traffic->transport_set = traffic->transport_set ?: find_transport_set(context);

	size_t count = epoll_set_inputs(context->target, traffic->transport_set, numbers);

	for_each_item(number, &numbers[0], count) {
		struct descriptor descriptor;
		const struct tcp_counter *counter =
			descriptor_read(context->target, *number, &descriptor) &&
					descriptor_inode(&descriptor, "socket", &inode)
				? tcp_counters_find(&traffic->sockets, inode)
				: NULL;

		bytes += counter ? counter->received_bytes : 0;
	}
	return bytes;
}

static int open_parent(const struct evidence_context *context)
{
	struct procfs_stat stat;

	return evidence_is_auxiliary(context) &&
			       !procfs_read_stat(context->target->proc_fd, 0, &stat)
		       ? procfs_open(stat.parent_pid)
		       : -1;
}

static int gather(void *state, const struct evidence_context *context, struct error *err)
{
	/* Bytes sent and received say nothing in one round. Only @peer_bytes is compared later. */
	if (context->is_routine && (evidence_is_auxiliary(context) || context->sample->recorder))
		return 0;

	struct traffic *traffic = *context->memo ?: calloc(1, sizeof(*traffic));

	if (!traffic)
		return error_set(err, -ENOMEM, "bytes through sockets");
	*context->memo = traffic;

	_cleanup_(closep) int parent_fd = open_parent(context);
	struct socket_search search = { .target = context->target,
					.table = state,
					.counted_ns = traffic->counted_ns,
					.parent_fd = parent_fd };

	descriptors_visit_process(context->target->pid, note_socket, &search);
	if (search.has_table && search.table->result == -EPERM) {
		evidence_add_gap(context, "bytes through sockets: the job has a network of its own",
				 "give the agent CAP_SYS_ADMIN");
	} else if (search.has_table && search.table->result) {
		evidence_add_gap(context, "bytes through sockets: the kernel does not tell",
				 "load its module tcp_diag");
	} else {
		tcp_counters_sort(&search.found);
		if (traffic->counted_ns)
			add_gains(traffic, &search.found);
		tcp_counters_deinit(&traffic->sockets);
		traffic->sockets = search.found;
		traffic->counted_ns = clock_monotonic_ns();
	}
	context->sample->peer_bytes = count_peer_bytes(traffic, context);
	context->sample->sent_bytes = traffic->sent_bytes;
	context->sample->received_bytes = traffic->received_bytes;
	return 0;
}

static void deinit(void *state)
{
	tcp_counters_deinit(&((struct network_table *)state)->counters);
}

static void forget(_unused_ void *state, void *memo)
{
	tcp_counters_deinit(&((struct traffic *)memo)->sockets);
	free(memo);
}

const struct evidence_source traffic_source = {
	.name = "traffic",
	.may_block = true,
	.state_size = sizeof(struct network_table),
	.deinit = deinit,
	.gather = gather,
	.forget = forget,
};
