# SPDX-License-Identifier: MIT
"""Eight ranks that weigh what Megatron's do: two each of tensor, data and pipeline parallelism.

Each has 13 groups, about 100 threads and two loader workers. The faulty rank's storage stops
answering, and the others have tens of operations unfinished by the time they wait for their GPUs.
"""

import socket

import torch
import torch.distributed as dist
from gpu_scenario import DEVICE, FAULT_STEP, WIDTH, join, mlp, next_batch, steps
from scenario import RANK, is_faulty

BITS = {"t": 1, "d": 2, "p": 4}  # of a rank
GROUPS = {
    "tp": "t",
    "expert_tp": "t",
    "dp": "d",
    "dp_cp": "d",
    "expert_dp": "d",
    "dp_gloo": "d",
    "pp": "p",
    "embedding": "p",
    "position_embedding": "p",
    "mp": "tp",
    "tp_dp": "td",
    "tp_dp_cp": "td",
}
IS_FIRST_STAGE = not RANK & BITS["p"]
LAYERS = 6
BUCKETS = 8


def make_group(name, dimensions):
    mask = sum(BITS[dimension] for dimension in dimensions)
    lists = [[rank for rank in range(8) if rank & ~mask == first] for first in range(8)]
    backend = "gloo" if name.endswith("gloo") else "nccl"
    lists = [ranks for ranks in lists if ranks]
    return dist.new_subgroups_by_enumeration(lists, backend=backend, group_desc=name)[0]


class ReduceGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.clone()

    @staticmethod
    def backward(ctx, gradient):
        dist.all_reduce(gradient.contiguous(), group=groups["tp"])
        return gradient


def fetch_shard():
    server = socket.create_server(("127.0.0.1", 0))  # which never answers
    socket.create_connection(server.getsockname()).recv(1)


def run_layers(model, values):
    for _ in range(LAYERS):
        values = model(ReduceGradient.apply(values))
        dist.all_reduce(values.detach(), group=groups["tp"])
    return values


def first_stage(model, batch):
    values = run_layers(model, batch.requires_grad_())
    gradient = torch.empty_like(values)
    dist.send(values.detach(), RANK ^ BITS["p"], groups["pp"])
    dist.recv(gradient, RANK ^ BITS["p"], groups["pp"])
    values.backward(gradient)


def last_stage(model, batch):
    dist.recv(batch, RANK ^ BITS["p"], groups["pp"])
    run_layers(model, batch.requires_grad_()).sum().backward()
    dist.send(batch.grad, RANK ^ BITS["p"], groups["pp"])


def reduce_gradients(bucket):
    for index in range(BUCKETS):
        dist.all_reduce(bucket[: WIDTH * (index + 1)], group=groups["dp_cp"])
        dist.all_reduce(bucket[: WIDTH * (index + 1)], group=groups["expert_dp"])
    for name in "embedding", "position_embedding", "expert_tp", "mp", "tp_dp", "tp_dp_cp", "dp":
        dist.all_reduce(bucket[:1], group=groups[name])
    dist.all_reduce(bucket[:1])


def train():
    model, bucket = mlp(), torch.zeros(WIDTH * BUCKETS, device=DEVICE)
    loader = torch.utils.data.DataLoader(range(1 << 20), num_workers=2, pin_memory=True)
    for step, _ in zip(steps(), loader):
        dist.all_reduce(torch.ones(1), group=groups["dp_gloo"])
        if step == FAULT_STEP and is_faulty():
            fetch_shard()
        (first_stage if IS_FIRST_STAGE else last_stage)(model, next_batch(step))
        reduce_gradients(bucket)
        bucket[0].item()


join()
torch.set_num_threads(48)  # the simulated NCCL has fewer threads than the real one
torch.ones(1 << 22).sum()
groups = {name: make_group(name, dimensions) for name, dimensions in GROUPS.items()}
train()
