# SPDX-License-Identifier: MIT
"""One rank skips a step. All stacks are the same, but it waits in the other of two groups."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def reduce_bucket(step, groups):
    dist.all_reduce(torch.ones(16), group=groups[step % len(groups)])


dist.init_process_group("gloo")
groups = [dist.new_group(), dist.new_group()]
for step in steps():
    if step != FAULT_STEP or not is_faulty():
        reduce_bucket(step, groups)
