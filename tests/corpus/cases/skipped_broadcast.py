# SPDX-License-Identifier: MIT
"""One rank skips a broadcast of objects. Some of the others get halfway through it."""

import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def share_schedule():
    dist.broadcast_object_list([1], src=0)


dist.init_process_group("gloo")
for step in steps():
    if step != FAULT_STEP or not is_faulty():
        share_schedule()
    dist.barrier()
