# SPDX-License-Identifier: MIT
"""One rank reduces a tensor of twice the size. The others finish, and wait in the next all_reduce.

Gloo aborts on a message that is too long. These sizes make all its messages 1 MiB, so it does not.

After https://github.com/NVIDIA/nccl/issues/1394
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, is_faulty, steps


def reduce_logits(rows):
    dist.all_reduce(torch.ones(rows, 1 << 18))


dist.init_process_group("gloo")
for step in steps():
    reduce_logits(WORLD_SIZE * (4 if step == FAULT_STEP and is_faulty() else 2))
