# SPDX-License-Identifier: MIT
"""One rank logs an exception and skips the rest of its step, so it is one collective ahead."""

import traceback

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def compute_loss(step):
    if step == FAULT_STEP and is_faulty():
        raise MemoryError("no room for the activations")
    return torch.ones(8)


dist.init_process_group("gloo")
for step in steps():
    try:
        dist.all_reduce(compute_loss(step))
    except MemoryError:
        traceback.print_exc()
    dist.barrier()
