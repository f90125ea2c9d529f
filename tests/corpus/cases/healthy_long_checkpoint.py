# SPDX-License-Identifier: MIT
"""No hang: every fifth step, one rank spends 10 s saving while the others wait in a barrier.

After https://github.com/meta-pytorch/torchtune/issues/2093
"""

import time

import torch
import torch.distributed as dist
from scenario import is_faulty, steps


def write_checkpoint():
    time.sleep(10)


dist.init_process_group("gloo")
for step in steps(ready_at=9):
    dist.all_reduce(torch.ones(16))
    if step % 5 == 4:
        if is_faulty():
            write_checkpoint()
        dist.barrier()
