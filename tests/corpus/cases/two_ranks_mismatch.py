# SPDX-License-Identifier: MIT
"""Of two ranks, one adds a barrier when it saves. Nothing shows which of the two is right.

After https://github.com/alan-turing-institute/autocast/pull/386
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def save_checkpoint():
    dist.barrier()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        save_checkpoint()
    dist.all_reduce(torch.ones(16))
