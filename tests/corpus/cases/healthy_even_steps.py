# SPDX-License-Identifier: MIT
"""No hang: all ranks take equal, short steps."""

import time

import torch
import torch.distributed as dist
from scenario import steps


def forward():
    time.sleep(0.02)


dist.init_process_group("gloo")
for _ in steps():
    forward()
    dist.all_reduce(torch.ones(16))
