# SPDX-License-Identifier: MIT
"""No hang: a ring that only sends and receives, in the order that cannot deadlock.

The counterpart of https://github.com/NVIDIA/nccl/issues/479
"""

import time

import torch
import torch.distributed as dist
from scenario import RANK, neighbour, steps

dist.init_process_group("gloo")
for _ in steps():
    time.sleep(0.02)
    if RANK % 2:
        dist.recv(torch.zeros(16), src=neighbour(-1))
    dist.send(torch.ones(16), dst=neighbour(1))
    if not RANK % 2:
        dist.recv(torch.zeros(16), src=neighbour(-1))
