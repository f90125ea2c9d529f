# SPDX-License-Identifier: MIT
"""The third stage receives from the first, while the second tries to send to it."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, distance_from_faulty, is_faulty, neighbour, steps


def stage():
    return (distance_from_faulty() + 2) % WORLD_SIZE


def take_input(source):
    dist.recv(torch.zeros(16), src=source)


dist.init_process_group("gloo")
for step in steps():
    if stage() > 0:
        take_input(neighbour(-2 if step == FAULT_STEP and is_faulty() else -1))
    if stage() < WORLD_SIZE - 1:
        dist.send(torch.ones(16), dst=neighbour(1))
    dist.barrier()
