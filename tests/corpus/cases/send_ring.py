# SPDX-License-Identifier: MIT
"""The rank that should receive first sends first, like all the others. No send is ever taken.

After https://github.com/NVIDIA/nccl/issues/479
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, neighbour, steps


def rotate_keys(receives_first):
    if receives_first:
        dist.recv(torch.zeros(16), src=neighbour(-1))
    dist.send(torch.ones(16), dst=neighbour(1))
    if not receives_first:
        dist.recv(torch.zeros(16), src=neighbour(-1))


dist.init_process_group("gloo")
for step in steps():
    rotate_keys(is_faulty() and step != FAULT_STEP)
