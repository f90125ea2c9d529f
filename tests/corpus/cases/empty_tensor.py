# SPDX-License-Identifier: MIT
"""One rank has nothing to reduce, so its all_reduce returns at once and it waits in the next one.

It is ahead, and looks like the victim of the ranks that it left behind.

After https://github.com/sands-lab/grace/issues/16
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def reduce_kept_values(count):
    dist.all_reduce(torch.ones(count))


dist.init_process_group("gloo")
for step in steps():
    reduce_kept_values(0 if step == FAULT_STEP and is_faulty() else 16)
