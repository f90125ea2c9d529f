# SPDX-License-Identifier: MIT
"""Only the rank that logs gathers the losses. The others wait in the next barrier."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, is_faulty, steps


def gather_losses():
    dist.all_gather([torch.zeros(1) for _ in range(WORLD_SIZE)], torch.ones(1))


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        gather_losses()
    dist.barrier()
