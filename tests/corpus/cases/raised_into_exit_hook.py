# SPDX-License-Identifier: MIT
"""One rank's exception is not caught, and an exit hook then waits for the others."""

import atexit

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def look_up_rate(step):
    return {}["rate"] if step == FAULT_STEP and is_faulty() else 0.1


def flush_metrics():
    dist.barrier()


dist.init_process_group("gloo")
atexit.register(flush_metrics)
for step in steps():
    dist.all_reduce(torch.ones(8) * look_up_rate(step))
