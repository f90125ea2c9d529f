# SPDX-License-Identifier: MIT
"""One rank skips new_group. It is the only rank inside a collective, and the others wait for it.

After https://github.com/pytorch/pytorch/issues/25390
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def make_expert_group():
    return dist.new_group()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and not is_faulty():
        make_expert_group()
    dist.all_reduce(torch.ones(16))
