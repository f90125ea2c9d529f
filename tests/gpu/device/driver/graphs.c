// SPDX-License-Identifier: MIT
/*
 * Graphs, which only stream capture can make. NCCL also adds the record of an event by itself.
 *
 * A node depends on at most two earlier ones: where a stream waits for another, an empty node joins
 * them. A graph does not change once it is captured, so an executable graph is only one more
 * reference to it. A launch takes one place in its stream, and runs every node whose dependencies
 * have finished.
 */
#include <utlist.h>

#include "base/cleanup.h"
#include "tests/gpu/device/driver/driver.h"

#define NODES_MAX 65536

struct node {
	struct work work;
	uint32_t dependencies[2]; /* as in struct capture_point */
	bool is_added;		  /* by a call of its own, and not by a stream */
	bool is_finished;	  /* in a replay's copy */
};

struct CUuserObject_st {
	CUhostFn destroy;
	void *argument;
	_Atomic uint32_t user_count;
};

struct retained {
	CUuserObject object;
	uint32_t count;
	struct retained *next;
};

struct CUgraph_st {
	uint32_t id; /* also that of its capture */
	CUstream origin;
	struct node *nodes;
	uint32_t node_count;
	struct retained *retained;
	_Atomic uint32_t user_count;
	/* Its launches run one after another, whatever their streams. */
	uint64_t launched_count;
	uint64_t finished_count;
	struct CUgraph_st *next; /* among those being captured */
};

struct replay {
	CUgraph graph;
	uint64_t number;
	struct node nodes[];
};

static CUgraph captures;

static void release_object(CUuserObject object, uint32_t count)
{
	if (atomic_fetch_sub(&object->user_count, count) != count)
		return;
	object->destroy(object->argument);
	free(object);
}

static void graph_drop(CUgraph graph)
{
	if (--graph->user_count > 0)
		return;
	for (struct retained *retained = graph->retained, *next; retained; retained = next) {
		next = retained->next;
		release_object(retained->object, retained->count);
		free(retained);
	}
	for_each_item(node, graph->nodes, graph->node_count)
		if (node->work.type == &kernel_work)
			free(node->work.launch.buffer);
	free(graph->nodes);
	free(graph);
}

static CUgraph graph_at(struct capture_point point)
{
	CUgraph graph;

	LL_SEARCH_SCALAR(captures, graph, id, point.capture);
	return graph;
}

bool capture_is_open(struct capture_point point)
{
	return graph_at(point);
}

static CUresult add_node(CUstream stream, const struct work *work, uint32_t second_dependency)
{
	CUgraph graph = graph_at(stream->point);

	if (graph->node_count == NODES_MAX)
		return CUDA_ERROR_OUT_OF_MEMORY;
	graph->nodes[graph->node_count++] =
		(struct node){ *work, .dependencies = { stream->point.node, second_dependency } };
	stream->point.node = graph->node_count;
	return CUDA_SUCCESS;
}

CUresult capture_add(CUstream stream, const struct work *work)
{
	return add_node(stream, work, 0);
}

CUresult capture_depend(CUstream stream, struct capture_point point)
{
	if (!capture_is_open(stream->point)) {
		stream->point = point;
		return CUDA_SUCCESS;
	}
	if (stream->point.capture != point.capture)
		return CUDA_ERROR_STREAM_CAPTURE_MERGE;
	return add_node(stream, &(struct work){ 0 }, point.node);
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
	static uint32_t last_id;
	CUstream stream = stream_of(handle);

	LOCK_DRIVER_IN_SCOPE();

	if (stream != handle)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (capture_is_open(stream->point))
		return CUDA_ERROR_ILLEGAL_STATE;

	CUgraph graph = sim_allocate(sizeof(*graph));

	/* So large a block is mapped, and costs only what is used of it. */
	*graph = (struct CUgraph_st){ .id = ++last_id,
				      .origin = stream,
				      .nodes = sim_allocate(NODES_MAX * sizeof(*graph->nodes)),
				      .user_count = 1 };
	LL_PREPEND(captures, graph);
	stream->point = (struct capture_point){ .capture = graph->id };
	return CUDA_SUCCESS;
}

/* Every stream that has joined the capture must have been waited for by the one that began it. */
static bool is_joined(CUgraph graph)
{
	_cleanup_(freep) bool *is_awaited = sim_allocate(graph->node_count + 1);

	is_awaited[graph->origin->point.node] = true;
	for (uint32_t number = graph->node_count; number; number--) {
		const struct node *node = &graph->nodes[number - 1];

		if (is_awaited[number])
			is_awaited[node->dependencies[0]] = is_awaited[node->dependencies[1]] =
				true;
		else if (node->work.type && !node->is_added)
			return false;
	}
	return true;
}

static CUresult close_capture(CUstream stream, CUgraph *ret)
{
	LOCK_DRIVER_IN_SCOPE();

	CUgraph graph = graph_at(stream->point);

	if (!graph)
		return CUDA_ERROR_ILLEGAL_STATE;
	if (graph->origin != stream)
		return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
	LL_DELETE(captures, graph);
	*ret = graph;
	return is_joined(graph) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *ret)
{
	*ret = NULL;

	CUresult result = close_capture(stream_of(stream), ret);

	if (result && *ret)
		graph_drop(take_ptr(*ret));
	return result;
}

/* A node's handle is its number. */
static CUgraphNode handle_of(uint32_t number)
{
	return (CUgraphNode)(uintptr_t)number;
}

static uint32_t number_of(CUgraphNode node)
{
	return (uintptr_t)node;
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *ret_status,
				cuuint64_t *ret_id, CUgraph *ret_graph,
				const CUgraphNode **ret_nodes, const CUgraphEdgeData **ret_edges,
				size_t *ret_count)
{
	CUstream stream = stream_of(handle);

	LOCK_DRIVER_IN_SCOPE();

	CUgraph graph = graph_at(stream->point);

	*ret_status = graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
	if (graph && ret_id)
		*ret_id = graph->id;
	if (graph && ret_graph)
		*ret_graph = graph;
	if (graph && ret_nodes) {
		stream->last_node = handle_of(stream->point.node);
		*ret_nodes = &stream->last_node;
	}
	if (graph && ret_count)
		*ret_count = stream->point.node != 0;
	return CUDA_SUCCESS;
}

/* A stream depends on one node at most. */
CUresult cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode *nodes,
					   const CUgraphEdgeData *edges, size_t count,
					   unsigned int flags)
{
	CUstream stream = stream_of(handle);

	LOCK_DRIVER_IN_SCOPE();

	if (!capture_is_open(stream->point))
		return CUDA_ERROR_ILLEGAL_STATE;
	if (count > 1 || flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES)
		return CUDA_ERROR_NOT_SUPPORTED;
	stream->point.node = count ? number_of(nodes[0]) : 0;
	return CUDA_SUCCESS;
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *ret, CUgraph graph, const CUgraphNode *nodes,
				   size_t count, CUevent event)
{
	LOCK_DRIVER_IN_SCOPE();

	if (count)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (graph->node_count == NODES_MAX)
		return CUDA_ERROR_OUT_OF_MEMORY;
	graph->nodes[graph->node_count++] =
		(struct node){ { &record_work, .event = event }, .is_added = true };
	*ret = handle_of(graph->node_count);
	return CUDA_SUCCESS;
}

/* Only one, for a node that has none, on an earlier node. */
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
				const CUgraphEdgeData *edges, size_t count)
{
	LOCK_DRIVER_IN_SCOPE();

	if (count != 1 || number_of(*from) >= number_of(*to) || number_of(*to) > graph->node_count)
		return CUDA_ERROR_NOT_SUPPORTED;

	struct node *node = &graph->nodes[number_of(*to) - 1];

	if (node->dependencies[0])
		return CUDA_ERROR_NOT_SUPPORTED;
	node->dependencies[0] = number_of(*from);
	return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *ret, size_t *ret_count)
{
	*ret_count = graph->node_count;
	return ret ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
	if (!graph)
		return CUDA_ERROR_INVALID_VALUE;
	graph_drop(graph);
	return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *ret, CUgraph graph, unsigned long long flags)
{
	if (!graph)
		return CUDA_ERROR_INVALID_VALUE;
	graph->user_count++;
	*ret = (CUgraphExec)graph;
	return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
	if (!executable)
		return CUDA_ERROR_INVALID_VALUE;
	graph_drop((CUgraph)executable);
	return CUDA_SUCCESS;
}

static void begin_replay(struct work *work)
{
	struct replay *replay = work->replay;

	replay->graph->user_count++;
	replay->number = replay->graph->launched_count++;
	for_each_item(node, &replay->nodes[0], replay->graph->node_count)
		if (node->work.type && node->work.type->queued)
			node->work.type->queued(&node->work);
}

static bool may_run(const struct replay *replay, const struct node *node)
{
	for_each_item(number, &node->dependencies[0], ARRAY_SIZE(node->dependencies))
		if (*number && !replay->nodes[*number - 1].is_finished)
			return false;
	return true;
}

static int64_t step_replay(struct work *work)
{
	struct replay *replay = work->replay;
	CUgraph graph = replay->graph;
	int64_t delay_ns = SIM_BLOCKED;
	bool is_finished = true;

	if (graph->finished_count != replay->number)
		return SIM_BLOCKED;
	for_each_item(node, &replay->nodes[0], graph->node_count) {
		if (node->is_finished)
			continue;

		int64_t own_ns = may_run(replay, node) ? work_step(&node->work) : SIM_BLOCKED;

		node->is_finished = own_ns == SIM_FINISHED;
		is_finished &= node->is_finished;
		if (!node->is_finished)
			delay_ns = MIN(delay_ns, own_ns);
	}
	if (!is_finished)
		return delay_ns;
	graph->finished_count++;
	graph_drop(graph);
	free(replay);
	return SIM_FINISHED;
}

/* What was captured on the first stream runs on @stream. A side branch keeps its own stream's ID.
 */
static struct replay *replay_create(CUgraph graph, CUstream stream, uint32_t correlation)
{
	struct replay *replay =
		sim_allocate(sizeof(*replay) + graph->node_count * sizeof(*replay->nodes));

	replay->graph = graph;
	for (uint32_t i = 0; i < graph->node_count; i++) {
		struct sim_launch *launch = &replay->nodes[i].work.launch;

		replay->nodes[i] = graph->nodes[i];
		if (replay->nodes[i].work.type != &kernel_work)
			continue;
		launch->correlation = correlation;
		launch->graph = graph->id;
		if (launch->stream == graph->origin->id)
			launch->stream = stream->id;
	}
	return replay;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
	static const struct work_type replay_work = { begin_replay, step_replay };

	if (!executable)
		return CUDA_ERROR_INVALID_VALUE;
	if (stream_is_capturing(stream))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

	uint32_t correlation = launch_enter(SIM_CALL_GRAPH_LAUNCH);
	struct replay *replay = replay_create((CUgraph)executable, stream_of(stream), correlation);
	CUresult result = stream_submit(stream, &(struct work){ &replay_work, .replay = replay });

	launch_leave(SIM_CALL_GRAPH_LAUNCH, correlation, "");
	return result;
}

/* Its destructor runs on the thread that drops the last reference, which may be the device's. */
CUresult cuUserObjectCreate(CUuserObject *ret, void *argument, CUhostFn destroy, unsigned int count,
			    unsigned int flags)
{
	*ret = sim_allocate(sizeof(**ret));
	**ret = (struct CUuserObject_st){ destroy, argument, count };
	return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned int count)
{
	release_object(object, count);
	return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned int count,
				 unsigned int flags)
{
	struct retained *retained = sim_allocate(sizeof(*retained));

	LOCK_DRIVER_IN_SCOPE();

	*retained = (struct retained){ object, .count = count };
	if (!(flags & CU_GRAPH_USER_OBJECT_MOVE))
		object->user_count += count;
	LL_PREPEND(graph->retained, retained);
	return CUDA_SUCCESS;
}
