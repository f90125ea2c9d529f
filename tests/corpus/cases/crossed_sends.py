# SPDX-License-Identifier: MIT
"""Two stages send to each other at once. The other ranks, in all_reduce, are outside that cycle.

After https://github.com/pytorch/pytorch/issues/172668
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, is_next, neighbour, steps


def send_forward():
    dist.send(torch.ones(16), dst=neighbour(1))


def send_backward():
    dist.send(torch.ones(16), dst=neighbour(-1))


dist.init_process_group("gloo")
for step in steps():
    if is_next():
        send_backward()
        dist.recv(torch.zeros(16), src=neighbour(-1))
    if is_faulty():
        if step != FAULT_STEP:
            dist.recv(torch.zeros(16), src=neighbour(1))
        send_forward()
    dist.all_reduce(torch.ones(16))
