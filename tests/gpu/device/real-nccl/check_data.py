# SPDX-License-Identifier: MIT
"""Each rank runs each operation at three sizes, and in a graph, and checks the data that it gets.

Simulated kernels compute nothing, so all values are made and compared on the host.
"""

import os

import torch
import torch.distributed as dist

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", RANK)
COUNTS = [1, 1501, 2_251_501]
NEXT, PREVIOUS = (RANK + 1) % RANKS, (RANK - 1) % RANKS


def values(count, rank=RANK):
    return torch.arange(count, dtype=torch.int32) + rank


def total(count):
    return sum(values(count, rank) for rank in range(RANKS))


def empty(count):
    return torch.empty(count, dtype=torch.int32, device=DEVICE)


def expect(what, result, wanted):
    assert torch.equal(result.cpu(), wanted), f"rank {RANK}: {what} of {len(wanted)} is wrong"


def check_collectives(count):
    dist.all_reduce(result := values(count).to(DEVICE))
    expect("all_reduce", result, total(count))
    dist.all_reduce(result := values(count).to(DEVICE), dist.ReduceOp.MAX)
    expect("maximum", result, values(count, RANKS - 1))
    dist.broadcast(result := values(count).to(DEVICE), 1)
    expect("broadcast", result, values(count, 1))
    dist.reduce(result := values(count).to(DEVICE), 1)
    expect("reduce", result, total(count) if RANK == 1 else values(count))
    dist.all_gather_into_tensor(result := empty(RANKS * count), values(count).to(DEVICE))
    expect("all_gather", result, torch.cat([values(count, rank) for rank in range(RANKS)]))
    dist.reduce_scatter_tensor(result := empty(count), values(RANKS * count).to(DEVICE))
    expect("reduce_scatter", result, total(RANKS * count).chunk(RANKS)[RANK])


def check_transfers(count):
    sent, result = values(count).to(DEVICE), empty(count)
    batch = [dist.P2POp(dist.isend, sent, NEXT), dist.P2POp(dist.irecv, result, PREVIOUS)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    expect("recv", result, values(count, PREVIOUS))


def check_replays(count):
    result, graph = empty(count), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(result)
        dist.all_reduce(result)
    for _ in range(3):
        result.copy_(values(count))
        graph.replay()
        expect("a replay", result, RANKS * total(count))


torch.cuda.set_device(DEVICE)
dist.init_process_group("nccl", device_id=DEVICE)
for count in COUNTS:
    check_collectives(count)
    check_transfers(count)
check_replays(COUNTS[1])
dist.destroy_process_group()
print(f"rank {RANK}: all data is right")
