# SPDX-License-Identifier: MIT
"""One OPERATION of BYTES bytes in each step, for the cases on NCCL's real host code.

With SUBGROUPS, the even ranks and the odd ranks each do it among themselves. METRICS ends each step
with a small all-reduce in another group of all ranks. That stops those which would otherwise go on:
the first ranks of a broadcast, or one whose next collective would supply the data that it left out.
"""

import os

import torch
import torch.distributed as dist
from gpu_scenario import DEVICE, compute, is_set, join, log_loss, next_batch, steps, strikes
from scenario import RANK, WORLD_SIZE, neighbour

COUNT = int(os.environ["BYTES"]) // 4


def own_part(values, group):
    return values.chunk(dist.get_world_size(group))[dist.get_rank(group)]


def all_reduce(values, group):
    dist.all_reduce(values, group=group)


def all_gather(values, group):
    dist.all_gather_into_tensor(values, own_part(values, group), group=group)


def reduce_scatter(values, group):
    dist.reduce_scatter_tensor(own_part(values, group), values, group=group)


def broadcast(values, group):
    dist.broadcast(values, group=group, group_src=0)


def pipeline(values, _):
    """Forward from rank 0 to the last rank, and backward again."""
    if RANK > 0:
        dist.recv(values, RANK - 1)
    if RANK < WORLD_SIZE - 1:
        dist.send(values, RANK + 1)
        dist.recv(values, RANK + 1)
    if RANK > 0:
        dist.send(values, RANK - 1)


def batch(values, _):
    """Each rank exchanges a quarter of its values with each of its neighbours in a ring."""
    transfers = [(dist.isend, 1), (dist.irecv, -1), (dist.isend, -1), (dist.irecv, 1)]
    operations = [
        dist.P2POp(transfer, part, neighbour(distance))
        for (transfer, distance), part in zip(transfers, values.chunk(len(transfers)))
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()


def own_group():
    if not is_set("SUBGROUPS"):
        return None
    return [dist.new_group(range(first, WORLD_SIZE, 2)) for first in range(2)][RANK % 2]


def train(operation):
    group, everyone = own_group(), dist.new_group() if is_set("METRICS") else None
    values, metrics = torch.zeros(COUNT, device=DEVICE), torch.zeros(1, device=DEVICE)
    for step in steps():
        next_batch(step)
        compute(step)
        if strikes(step, "other_kind"):
            all_gather(values, group)
        elif strikes(step, "other_size"):
            operation(values[: COUNT // 2], group)
        else:
            operation(values, group)
        if everyone:
            dist.all_reduce(metrics, group=everyone)
        log_loss(step, values[0])


OPERATIONS = [all_reduce, all_gather, reduce_scatter, broadcast, pipeline, batch]

join()
train(next(one for one in OPERATIONS if one.__name__ == os.environ["OPERATION"]))
