# SPDX-License-Identifier: MIT
"""One rank evaluates through DDP, whose forward pass broadcasts buffers. The rest are in a barrier.

After https://github.com/pytorch/pytorch/issues/53979
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def evaluate(model):
    model.eval()
    return model(torch.rand(2, 4))


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(4))
for step in steps():
    model(torch.rand(2, 4)).sum().backward()
    if step == FAULT_STEP and is_faulty():
        evaluate(model)
    dist.barrier()
