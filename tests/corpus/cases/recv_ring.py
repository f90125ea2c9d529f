# SPDX-License-Identifier: MIT
"""The rank that starts a ring receives first instead, so each waits for the one before it."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, neighbour, steps


def take_block(block):
    dist.recv(block, src=neighbour(-1))


def pass_block(block):
    dist.send(block, dst=neighbour(1))


dist.init_process_group("gloo")
block = torch.ones(16)
for step in steps():
    if is_faulty() and step != FAULT_STEP:
        pass_block(block)
        take_block(block)
    else:
        take_block(block)
        pass_block(block)
