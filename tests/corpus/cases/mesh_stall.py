# SPDX-License-Identifier: MIT
"""One rank of a 2-D mesh stalls. Its partner waits for it, and the rest wait for those two."""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, is_faulty, steps
from torch.distributed.device_mesh import init_device_mesh


def await_offload():
    threading.Event().wait()


def reduce_activations(mesh):
    dist.all_reduce(torch.ones(16), group=mesh.get_group("tp"))


def reduce_gradients(mesh):
    dist.all_reduce(torch.ones(64), group=mesh.get_group("dp"))


dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (WORLD_SIZE // 2, 2), mesh_dim_names=("dp", "tp"))
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_offload()
    reduce_activations(mesh)
    reduce_gradients(mesh)
