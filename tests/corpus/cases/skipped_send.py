# SPDX-License-Identifier: MIT
"""One rank leaves out a send. Its partner, alone in a receive, looks like the odd one out."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, RANK, is_faulty, steps


def swap_statistics(sends):
    work = dist.isend(torch.ones(16), dst=RANK ^ 1) if sends else None
    dist.recv(torch.zeros(16), src=RANK ^ 1)
    if work:
        work.wait()


def average_gradients():
    dist.all_reduce(torch.ones(16))


dist.init_process_group("gloo")
for step in steps():
    swap_statistics(sends=step != FAULT_STEP or not is_faulty())
    average_gradients()
