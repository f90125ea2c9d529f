// SPDX-License-Identifier: MIT
/*
 * NCCL's device kernel, for the Ring algorithm and the Simple protocol alone. Its layouts come from
 * NCCL's headers.
 *
 * A launch has a block for each channel. A block takes batches of works, and turns each work into
 * lanes: lists of slices to move over a pair of connections. The proxy thread counts the steps of
 * an operation by itself, so a lane must take exactly as many, empty slices included.
 */
#include "tests/gpu/device/real-nccl/kernel.h"

#include "collectives.h"
#include "device.h"

#include <deque>
#include <map>
#include <vector>

namespace
{

constexpr ssize_t ALIGNMENT = 16;
constexpr int TRANSFER_CONNECTION = 1; /* collectives use connection 0 */

/* What arrives, reduced with what is local, goes to the output and to the next rank. */
struct slice {
	bool receives;
	bool sends;
	const char *local;
	char *output;
	size_t bytes;
};

struct function {
	int kind;
	int reduction;
	int type;
};

struct lane {
	ncclConnInfo *in;
	ncclConnInfo *out;
	int slice_steps;
	int chunk_steps;
	struct function function;
	uint64_t reduction_argument;
	std::deque<slice> slices;
	bool has_begun;
};

struct block {
	int channel;
	int next_batch; /* or -1 */
	bool has_batch;
	bool is_serial;		       /* collectives run in turn, and transfers side by side */
	std::vector<bool> is_profiled; /* for each work of the batch */
	std::deque<lane> lanes;
};

uint64_t moved_count; /* slices, of all kernels */

uint64_t load(const uint64_t *counter)
{
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

void store(uint64_t *counter, uint64_t value)
{
	__atomic_store_n(counter, value, __ATOMIC_RELEASE);
}

template <typename T> T *offset(T *start, ssize_t bytes)
{
	return start ? start + bytes : nullptr;
}

/* The size of each of @parts aligned parts that cover @bytes. */
ssize_t part_size(ssize_t bytes, ssize_t parts)
{
	return (bytes + ALIGNMENT * parts - 1) / (ALIGNMENT * parts) * ALIGNMENT;
}

void add_chunk(lane &lane, bool receives, bool sends, const char *local, char *output,
	       ssize_t bytes)
{
	int count = lane.chunk_steps / lane.slice_steps;

	bytes = std::max<ssize_t>(bytes, 0);
	for (ssize_t i = 0, each = part_size(bytes, count); i < count; i++) {
		ssize_t at = std::min(i * each, bytes);

		lane.slices.push_back({ receives, sends, offset(local, at), offset(output, at),
					(size_t)std::min(each, bytes - at) });
	}
}

/* The argument of a minimum or a maximum says which it is. For integers it is a mask to compare by.
 */
template <typename T> bool wins(T a, T b, uint64_t argument)
{
	if constexpr (std::is_floating_point_v<T>)
		return (a < b) != bool(argument & 1);
	else
		return T(a ^ argument) < T(b ^ argument);
}

template <typename T> void reduce_as(const lane &lane, char *to, const char *from, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(T); i++) {
		T &a = ((T *)to)[i], b = ((const T *)from)[i];

		if (lane.function.reduction == ncclDevProd)
			a *= b;
		else if (lane.function.reduction != ncclDevMinMax)
			a += b;
		else if (!wins(a, b, lane.reduction_argument))
			a = b;
	}
}

/* Data of any other type is passed on as it arrived. */
void reduce(const lane &lane, char *to, const char *from, size_t bytes)
{
	switch (lane.function.type) {
	case ncclInt8:
	case ncclUint8:
		return reduce_as<uint8_t>(lane, to, from, bytes);
	case ncclInt32:
	case ncclUint32:
		return reduce_as<uint32_t>(lane, to, from, bytes);
	case ncclInt64:
	case ncclUint64:
		return reduce_as<uint64_t>(lane, to, from, bytes);
	case ncclFloat32:
		return reduce_as<float>(lane, to, from, bytes);
	case ncclFloat64:
		return reduce_as<double>(lane, to, from, bytes);
	}
}

/* Where connections share a buffer, the proxy says which part of it a step has. */
char *current_slot(const ncclConnInfo *connection)
{
	size_t index = connection->step % NCCL_STEPS;
	const ncclConnFifo *fifo = connection->connFifo;
	bool is_shared = fifo && fifo[index].mode == NCCL_MODE_OFFSET;

	return connection->buffs[NCCL_PROTO_SIMPLE] +
	       (is_shared ? fifo[index].offset : index * connection->stepSize);
}

/* An operation begins at a whole chunk, and the receiver tells the sender of the steps skipped. */
void begin(lane &lane)
{
	for (ncclConnInfo *connection : { lane.in, lane.out })
		if (connection)
			connection->step = (connection->step + lane.chunk_steps - 1) /
					   lane.chunk_steps * lane.chunk_steps;
	if (lane.in)
		store(lane.in->head, lane.in->step);
	lane.has_begun = true;
}

/* A receiver follows `tail`. A sender may be NCCL_STEPS ahead of `head`. */
bool can_move(const lane &lane, const slice &slice)
{
	if (slice.receives && load(lane.in->tail) < lane.in->step + lane.slice_steps)
		return false;
	return !slice.sends ||
	       load(lane.out->head) + NCCL_STEPS >= lane.out->step + lane.slice_steps;
}

void move(lane &lane, const slice &slice)
{
	const char *first = slice.receives ? current_slot(lane.in) : slice.local;
	std::vector<char> data(first, first + slice.bytes);

	if (slice.receives && slice.local)
		reduce(lane, data.data(), slice.local, slice.bytes);
	if (slice.output)
		std::copy(data.begin(), data.end(), slice.output);
	if (slice.sends) {
		std::copy(data.begin(), data.end(), current_slot(lane.out));
		if (lane.out->connFifo)
			lane.out->connFifo[lane.out->step % NCCL_STEPS].size = slice.bytes;
		store(lane.out->tail, lane.out->step += lane.slice_steps);
	}
	if (slice.receives)
		store(lane.in->head, lane.in->step += lane.slice_steps);
	moved_count++;
}

/* Return: true if the lane has finished. */
bool advance(lane &lane)
{
	if (!lane.has_begun)
		begin(lane);
	for (; !lane.slices.empty() && can_move(lane, lane.slices.front()); lane.slices.pop_front())
		move(lane, lane.slices.front());
	return lane.slices.empty();
}

std::map<int, function> list_functions()
{
	std::map<int, function> functions;

	for (int kind = 0; kind < NCCL_NUM_FUNCTIONS; kind++)
		for (int reduction = 0; reduction < ncclNumDevRedOps; reduction++)
			for (int type = 0; type < ncclNumTypes; type++) {
				int id = ncclDevFuncId(kind, reduction, type, NCCL_ALGO_RING,
						       NCCL_PROTO_SIMPLE);

				functions.insert({ id, { kind, reduction, type } });
			}
	return functions;
}

function function_of(int id)
{
	static const auto &functions = *new std::map<int, function>(list_functions());

	if (!functions.count(id)) {
		fputs("the simulated device needs NCCL_ALGO=Ring and NCCL_PROTO=Simple\n", stderr);
		abort();
	}
	return functions.at(id);
}

/* Of the 2n-1 hops, the first n add up, and the last n hand the result round. */
void add_all_reduce(lane &lane, ssize_t ranks, int position, const char *in, char *out,
		    ssize_t left, ssize_t chunk)
{
	ssize_t piece = std::min(chunk, part_size(left, ranks));

	for (ssize_t hop = 0; hop < 2 * ranks - 1; hop++) {
		ssize_t at = (position + 3 * ranks - 1 - hop) % ranks * piece;

		add_chunk(lane, hop > 0, hop < 2 * ranks - 2, hop < ranks ? in + at : nullptr,
			  hop >= ranks - 1 ? out + at : nullptr, std::min(piece, left - at));
	}
}

void add_collective(ncclKernelComm *comm, block &block, ncclDevWorkColl *work, function function)
{
	const ncclDevChannel &channel = comm->channels[block.channel];
	const ncclRing &ring = channel.ring;
	bool is_chain = function.kind == ncclFuncBroadcast || function.kind == ncclFuncReduce;
	bool is_root = comm->rank == (int)work->root;
	ssize_t ranks = comm->nRanks, width = ncclTypeSize((ncclDataType_t)function.type);
	ssize_t whole, start, size, chunk;
	lane lane = { .in = channel.peers[ring.prev]->recv,
		      .out = channel.peers[ring.next]->send,
		      .slice_steps = is_chain ? 1 : ALLREDUCE_SLICESTEPS,
		      .chunk_steps = is_chain ? 1 : ALLREDUCE_CHUNKSTEPS,
		      .function = function,
		      .reduction_argument = work->redOpArg };

	ncclCollCbdPart(work, block.channel, NCCL_PROTO_SIMPLE, width, &whole, &start, &size,
			&chunk);
	for (ssize_t *count : { &whole, &start, &size, &chunk })
		*count *= width;

	ssize_t stride = function.kind == ncclFuncAllReduce ? ranks * chunk : chunk;

	for (ssize_t at = 0; at < size; at += stride) {
		const char *in = (const char *)work->sendbuff + start + at;
		char *out = (char *)work->recvbuff + start + at;
		ssize_t bytes = std::min(chunk, size - at);

		switch (function.kind) {
		case ncclFuncBroadcast:
			add_chunk(lane, !is_root, ring.next != (int)work->root,
				  is_root ? in : nullptr, out, bytes);
			break;
		case ncclFuncReduce:
			add_chunk(lane, ring.prev != (int)work->root, !is_root, in,
				  is_root ? out : nullptr, bytes);
			break;
		case ncclFuncAllGather:
			for (int hop = 0; hop < ranks; hop++)
				add_chunk(lane, hop > 0, hop < ranks - 1, hop ? nullptr : in,
					  out + ring.userRanks[(ranks - hop) % ranks] * whole,
					  bytes);
			break;
		case ncclFuncReduceScatter:
			for (int hop = 0; hop < ranks; hop++)
				add_chunk(lane, hop > 0, hop < ranks - 1,
					  in + ring.userRanks[ranks - 1 - hop] * whole,
					  hop == ranks - 1 ? out : nullptr, bytes);
			break;
		default:
			add_all_reduce(lane, ranks, ring.index, in, out, size - at, chunk);
		}
	}
	block.lanes.push_back(lane);
}

/* A work has a send and a receive, each of which is spread over some of the channels. */
void add_transfer(ncclKernelComm *comm, block &block, ncclDevWorkP2p *work, bool sends)
{
	int part = (block.channel - work->channelBase) & (work->nP2pChannels - 1);
	int parts = sends ? work->nSendChannels : work->nRecvChannels;
	size_t chunk =
		u32fp8Decode(sends ? work->sendChunkSize_u32fp8 : work->recvChunkSize_u32fp8);
	const char *in = sends ? (const char *)work->sendAddr : nullptr;
	char *out = sends ? nullptr : (char *)work->recvAddr;
	size_t at, end;

	if (part >= parts)
		return;
	ncclP2pPartBounds(parts, part, sends ? work->sendBytes : work->recvBytes, &at, &end);
	if (work->sendRank == comm->rank) {
		if (sends)
			memmove((char *)work->recvAddr + at, in + at, end - at);
		return;
	}

	ncclDevChannelPeer *peer =
		comm->channels[block.channel].peers[sends ? work->sendRank : work->recvRank];
	lane lane = { .in = sends ? nullptr : &peer->recv[TRANSFER_CONNECTION],
		      .out = sends ? &peer->send[TRANSFER_CONNECTION] : nullptr,
		      .slice_steps = 1,
		      .chunk_steps = 1 };

	do {
		add_chunk(lane, !sends, sends, offset(in, at), offset(out, at),
			  std::min(chunk, end - at));
		at += chunk;
	} while (at < end);
	block.lanes.push_back(lane);
}

void add_work(const ncclDevKernelArgs *arguments, block &block, const ncclDevWorkBatch &batch,
	      int index)
{
	size_t at = batch.offsetBase + index * ncclDevWorkSize((ncclDevWorkType)batch.workType);
	char *work = arguments->workStorageType == ncclDevWorkStorageTypeArgs
			     ? (char *)arguments + at
			     : (char *)arguments->workBuf + (at & arguments->workMask);

	block.is_serial = batch.workType != ncclDevWorkTypeP2p;
	if (block.is_serial) {
		auto *collective = (ncclDevWorkColl *)work;

		add_collective(arguments->comm, block, collective, function_of(batch.funcId));
		block.is_profiled.push_back(collective->profilerEnabled);
	} else {
		auto *transfers = (ncclDevWorkP2p *)work;

		add_transfer(arguments->comm, block, transfers, false);
		add_transfer(arguments->comm, block, transfers, true);
		block.is_profiled.push_back(transfers->profilerEnabled);
	}
}

/* The batches follow the arguments. Each names its works by a set of bits. */
void take_batch(const ncclDevKernelArgs *arguments, block &block)
{
	const ncclDevWorkBatch *batch;

	block.lanes.clear();
	block.is_profiled.clear();
	do {
		batch = (const ncclDevWorkBatch *)(arguments + 1) + block.next_batch;
		for (int index = 0; index < 64; index++)
			if (batch->offsetBitset >> index & 1)
				add_work(arguments, block, *batch, index);
		block.next_batch = batch->nextJump ? block.next_batch + batch->nextJump : -1;
	} while (batch->nextExtends);
}

/* The host turns these stamps into a profiler plugin's events. Return: the new work counter. */
uint64_t stamp(ncclKernelComm *comm, const block &block, ncclDevProfiler *stamps, int64_t now_ns)
{
	uint64_t counter = comm->channels[block.channel].workCounter;

	for (bool is_profiled : block.is_profiled) {
		auto &entry =
			stamps[block.channel].data[++counter % MAX_PROFILER_EVENTS_PER_CHANNEL];

		if (is_profiled) {
			entry.timestamp = now_ns;
			store(&entry.counter, counter);
		}
	}
	return counter;
}

bool advance_batch(block &block)
{
	bool is_finished = true;

	for (lane &lane : block.lanes)
		if (is_finished || !block.is_serial)
			is_finished &= advance(lane);
	return is_finished;
}

/* Return: true if the block has finished. */
bool run_block(const ncclDevKernelArgs *arguments, block &block, int64_t now_ns)
{
	ncclKernelComm *comm = arguments->comm;

	while (!*comm->abortFlag && (block.has_batch || block.next_batch >= 0)) {
		if (!block.has_batch) {
			take_batch(arguments, block);
			stamp(comm, block, comm->workStarted, now_ns);
		}
		block.has_batch = !advance_batch(block);
		if (block.has_batch)
			return false;
		comm->channels[block.channel].workCounter =
			stamp(comm, block, comm->workCompleted, now_ns);
	}
	return true;
}

} // namespace

enum kernel_progress kernel_step(const void *launch, const void *buffer, int64_t now_ns)
{
	/* Never destroyed, since the device's thread runs on while the process exits. */
	static auto &running = *new std::map<const void *, std::vector<block>>;
	const auto *arguments = (const ncclDevKernelArgs *)buffer;
	std::vector<block> &blocks = running[launch];
	uint64_t moved_before = moved_count;
	bool is_finished = true;

	/* Block i serves the i-th channel of the mask, and begins with batch i. */
	if (blocks.empty())
		for (int channel = 0; channel < MAXCHANNELS; channel++)
			if (arguments->channelMask >> channel & 1)
				blocks.push_back({ channel, (int)blocks.size() });
	for (block &block : blocks)
		is_finished &= run_block(arguments, block, now_ns);
	if (!is_finished)
		return moved_count == moved_before ? KERNEL_WAITS : KERNEL_MOVED;
	running.erase(launch);
	return KERNEL_FINISHED;
}

/* NCCL has this in device code. It is the whole of a collective in a group of one rank. */
ncclResult_t ncclLaunchOneRank(void *to, const void *from, size_t count, ncclDevRedOpFull,
			       ncclDataType_t type, cudaStream_t stream)
{
	size_t bytes = count * ncclTypeSize(type);

	return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream) ? ncclUnhandledCudaError
									   : ncclSuccess;
}
