# SPDX-License-Identifier: MIT
"""One rank waits for a message that its neighbour has no reason to send."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, neighbour, steps


def await_new_settings():
    dist.recv(torch.zeros(16), src=neighbour(1))


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_new_settings()
    dist.all_reduce(torch.ones(16))
