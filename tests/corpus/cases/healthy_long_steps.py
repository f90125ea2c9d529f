# SPDX-License-Identifier: MIT
"""No hang: each step takes longer than a look at the job, as the earlier ones did."""

import time

import torch
import torch.distributed as dist
from scenario import is_faulty, steps


def play_episodes():
    time.sleep(12 if is_faulty() else 0.1)


dist.init_process_group("gloo")
dist.barrier()
for _ in steps(ready_at=2):
    play_episodes()
    dist.all_reduce(torch.ones(16))
