# SPDX-License-Identifier: MIT
"""No hang: one rank needs 3 s a step, so the others are nearly always inside all_reduce."""

import time

import torch
import torch.distributed as dist
from scenario import is_faulty, steps


def augment_batch():
    time.sleep(3 if is_faulty() else 0.01)


dist.init_process_group("gloo")
for _ in steps(ready_at=1):
    augment_batch()
    dist.all_reduce(torch.ones(16))
