# SPDX-License-Identifier: MIT
"""Under DDP, one rank runs out of batches and enters a barrier. The others wait in backward()."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def learn(model):
    model(torch.ones(2, 4)).sum().backward()


def finish_epoch():
    dist.barrier()


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
for step in steps():
    if step == FAULT_STEP and is_faulty():
        break
    learn(model)
finish_epoch()
