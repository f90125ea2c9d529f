# SPDX-License-Identifier: MIT
"""Only one rank calls new_group, and waits there for the others. They wait in all_reduce.

After https://github.com/pytorch/pytorch/issues/25390
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def make_metrics_group():
    return dist.new_group()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        make_metrics_group()
    dist.all_reduce(torch.ones(16))
