# SPDX-License-Identifier: MIT
"""A stage starts a send that it will wait for later, and then its read never returns."""

import os

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, dead_file, is_faulty, neighbour, steps


def read_labels():
    os.read(dead_file("labels.bin"), 1)


def take_activations():
    dist.recv(torch.zeros(16), src=neighbour(-1))


dist.init_process_group("gloo")
for step in steps():
    works = [dist.isend(torch.ones(16), dst=neighbour(1))]
    take_activations()
    if step == FAULT_STEP and is_faulty():
        read_labels()
    works.append(dist.isend(torch.ones(16), dst=neighbour(1)))
    take_activations()
    for work in works:
        work.wait()
    dist.all_reduce(torch.ones(16))
