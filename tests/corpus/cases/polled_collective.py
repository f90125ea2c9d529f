# SPDX-License-Identifier: MIT
"""Ranks poll an asynchronous all_reduce, and one polls for a file instead. All sleep and wake."""

import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, scratch, steps


def await_marker():
    while not scratch("shard.done").exists():
        time.sleep(0.05)


def await_gradients(work):
    while not work.is_completed():
        time.sleep(0.05)


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_marker()
    await_gradients(dist.all_reduce(torch.ones(16), async_op=True))
