# SPDX-License-Identifier: MIT
"""One of two ranks raises. Its `finally` waits in a barrier, so no traceback is ever printed."""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def check_labels(step):
    if step == FAULT_STEP and is_faulty():
        raise ValueError("the batch has no labels")


def learn():
    for step in steps():
        check_labels(step)
        dist.all_reduce(torch.ones(8))


def wind_up():
    dist.barrier()


dist.init_process_group("gloo")
try:
    learn()
finally:
    wind_up()
