# SPDX-License-Identifier: MIT
"""No hang: one stage of a pipeline is far heavier, so the others always wait on the same lines.

After https://github.com/pytorch/pytorch/issues/188833
"""

import time

import torch
import torch.distributed as dist
from scenario import RANK, WORLD_SIZE, is_faulty, steps


def run_layers():
    time.sleep(1.5 if is_faulty() else 0.005)


dist.init_process_group("gloo")
activations = torch.ones(16)
for _ in steps():
    if RANK > 0:
        dist.recv(activations, src=RANK - 1)
    run_layers()
    if RANK < WORLD_SIZE - 1:
        dist.send(activations, dst=RANK + 1)
