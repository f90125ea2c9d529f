# SPDX-License-Identifier: MIT
"""One rank rejects every sample, so it uses a whole CPU and its stack keeps changing."""

import random

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def draw_length():
    return random.randrange(1, 100)


def pick_document(shortest):
    while draw_length() < shortest:
        pass


dist.init_process_group("gloo")
for step in steps():
    pick_document(100 if step == FAULT_STEP and is_faulty() else 10)
    dist.all_reduce(torch.ones(16))
