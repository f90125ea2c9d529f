// SPDX-License-Identifier: MIT
#include "tests/gpu/standins/profiler.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "node/inject/library/profiler_abi.h"

#define CHANNELS 4
#define PROXY_IN_PROGRESS 19
#define BELOW_OPERATION (PROFILE_PROXY | PROFILE_STEP | PROFILE_CHANNEL | PROFILE_NETWORK)

struct profiled {
	void *context;
	int size, rank;
	uint64_t sequences[128]; /* for each function, by a hash of its name */
	bool is_cut;
};

struct flow {
	void *proxy, *step;
};

struct profiled_task {
	struct profiled *communicator;
	void *handle;
	int mask, send_peer, receive_peer;
	bool is_cut;
	void *channels[CHANNELS];
	struct flow sends[CHANNELS], receives[CHANNELS];
};

static void *library;
static const struct profiler *plugin;
static int version, shared_mask, user_count, pid;

static _printf_(5, 6) void log_line(int level, unsigned long subjects, const char *file, int line,
				    const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
}

static void load(void)
{
	const char *path = getenv("NCCL_PROFILER_PLUGIN");
	char symbol[32];

	library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
	version = *(getenv("STANDIN_PROFILER_VERSION") ?: "6") - '0' + 1;
	pid = getpid();
	while (library && !plugin && --version >= 4) {
		snprintf(symbol, sizeof(symbol), "ncclProfiler_v%d", version);
		plugin = dlsym(library, symbol);
	}
}

struct profiled *standin_profiler_open(uint64_t hash, int size, int rank)
{
	if (!plugin)
		load();

	struct profiled *own = plugin ? malloc(sizeof(*own)) : NULL;

	if (!own)
		return NULL;
	*own = (struct profiled){ .size = size, .rank = rank };
	user_count++;
	if (version == 4)
		plugin->init_v4(&own->context, &shared_mask, NULL, hash, size, size, rank,
				log_line);
	else
		plugin->init(&own->context, hash, &shared_mask, NULL, size, size, rank, log_line);
	return own;
}

void standin_profiler_close(struct profiled *communicator)
{
	if (!communicator)
		return;
	if (communicator->context)
		plugin->finalize(communicator->context);
	free(communicator);
	if (--user_count)
		return;
	plugin = NULL;
	dlclose(library);
}

void standin_profiler_cut(struct profiled *communicator)
{
	if (communicator)
		communicator->is_cut = true;
}

/* In version 4, what follows the type's one byte is padding, which NCCL leaves as it finds it. */
static void *start(void *context, bool is_wanted, struct profiler_event *event)
{
	void *handle = NULL;

	if (!is_wanted || (version == 4 && event->type >= PROFILE_GROUP_CALL))
		return NULL;
	event->type |= version == 4 ? UINT64_C(0x5a5a5a5a5a5a5a00) : 0;
	plugin->start(context, &handle, event);
	return handle;
}

static void note(void *handle, int state)
{
	uint64_t argument = 0;

	if (handle)
		plugin->note(handle, state, &argument);
}

static void stop(void *handle)
{
	if (handle)
		plugin->stop(handle);
}

static struct profiler_event describe(struct profiled *own, const char *function, size_t elements,
				      int peer, void *group)
{
	if (peer >= 0)
		return (struct profiler_event){ PROFILE_TRANSFER, .rank = own->rank,
						.transfer = { function, NULL, "ncclFloat32",
							      elements, peer, CHANNELS, group } };
	return (struct profiler_event){
		PROFILE_COLLECTIVE, .rank = own->rank,
		.collective = { own->sequences[(*function + strlen(function)) % 128]++, function,
				.elements = elements, .type = "ncclFloat32",
				.channel_count = CHANNELS, .algorithm = "RING", .protocol = "LL",
				.group = group }
	};
}

struct profiled_task *standin_profiler_enqueue(struct profiled *own, const char *function,
					       size_t elements, int peer)
{
	struct profiled_task *task = own ? malloc(sizeof(*task)) : NULL;

	if (!task)
		return NULL;

	int mask = shared_mask, type = peer < 0 ? PROFILE_COLLECTIVE : PROFILE_TRANSFER;
	int call_type = peer < 0 ? PROFILE_COLLECTIVE_CALL : PROFILE_TRANSFER_CALL;
	bool is_wanted = mask & (type | BELOW_OPERATION), is_send = *function == 'S';
	void *calls = start(own->context, mask & ~PROFILE_PROXY_CONTROL,
			    &(struct profiler_event){ .type = PROFILE_GROUP_CALL });
	void *call = start(own->context, is_wanted || mask & call_type,
			   &(struct profiler_event){ call_type, .parent = calls });

	stop(call);

	void *group = start(
		own->context,
		mask & (PROFILE_GROUP | PROFILE_COLLECTIVE | PROFILE_TRANSFER | BELOW_OPERATION),
		&(struct profiler_event){ .type = PROFILE_GROUP });
	struct profiler_event event = describe(own, function, elements, peer, group);

	event.parent = version == 4 ? group : call;
	task->communicator = own;
	task->handle = start(own->context, is_wanted, &event);
	task->mask = mask;
	task->send_peer = peer < 0 ? (own->rank + 1) % own->size : is_send ? peer : -1;
	task->receive_peer = peer < 0  ? (own->rank + own->size - 1) % own->size
			     : is_send ? -1
				       : peer;
	task->is_cut = own->is_cut;
	stop(task->handle);
	stop(group);
	stop(calls);
	return task;
}

static struct flow start_flow(void *context, int mask, struct profiler_event *event)
{
	struct flow flow = { 0 };
	bool is_send = event->proxy.is_send;

	if (event->proxy.peer < 0)
		return flow;
	flow.proxy = start(context, mask & (PROFILE_PROXY | PROFILE_STEP), event);
	note(flow.proxy, PROXY_IN_PROGRESS);
	flow.step = start(context, mask & PROFILE_STEP,
			  &(struct profiler_event){ PROFILE_STEP, .parent = flow.proxy });
	note(flow.step, is_send ? PROFILE_SEND_AWAITS_GPU : PROFILE_RECEIVE_POSTED);
	if (is_send) {
		note(flow.step, PROFILE_SEND_AWAITS_PEER);
		note(flow.step, PROFILE_SEND_IN_FLIGHT);
	}
	return flow;
}

static void stop_flow(const struct flow *flow)
{
	stop(flow->step);
	stop(flow->proxy);
}

/* A send fits the receiver's buffer, so it ends at once. A receive waits for the data. */
void standin_profiler_begin(struct profiled_task *task)
{
	for (int i = 0; task && i < CHANNELS; i++) {
		void *context = task->communicator->context;

		task->receives[i] =
			start_flow(context, task->mask,
				   &(struct profiler_event){ PROFILE_PROXY, task->handle,
							     .proxy = { pid, i, task->receive_peer,
									1, .is_send = false } });
		task->channels[i] = start(context, task->mask & PROFILE_CHANNEL,
					  &(struct profiler_event){ PROFILE_CHANNEL, task->handle,
								    .channel.number = i });
		task->sends[i] =
			start_flow(context, task->mask,
				   &(struct profiler_event){ PROFILE_PROXY, task->handle,
							     .proxy = { pid, i, task->send_peer, 1,
									.is_send = true } });
		if (!task->is_cut)
			stop_flow(&task->sends[i]);
	}
}

void standin_profiler_end(struct profiled_task *task)
{
	for (int i = 0; task && i < CHANNELS; i++) {
		note(task->receives[i].step, PROFILE_RECEIVE_ARRIVED);
		note(task->receives[i].step, PROFILE_RECEIVE_AWAITS_GPU);
		stop_flow(&task->receives[i]);
		note(task->channels[i], PROFILE_CHANNEL_STOPPED);
		stop(task->channels[i]);
	}
	free(task);
}

void standin_profiler_proxy_for(void *context, void *parent)
{
	struct flow flow =
		start_flow(context, shared_mask,
			   &(struct profiler_event){ PROFILE_PROXY, parent,
						     .proxy = { pid + 1, .is_send = true } });

	stop_flow(&flow);
}

void standin_repeat_collective(uint32_t count)
{
	static struct profiled *communicator;

	communicator = communicator ?: standin_profiler_open(1, 8, 0);
	for (uint32_t i = 0; i < count; i++) {
		struct profiled_task *task =
			standin_profiler_enqueue(communicator, "AllReduce", 1024, -1);

		standin_profiler_begin(task);
		standin_profiler_end(task);
	}
}
