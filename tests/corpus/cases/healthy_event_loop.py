# SPDX-License-Identifier: MIT
"""No hang: the main thread sleeps in an event loop while another thread trains."""

import asyncio
import time

import torch
import torch.distributed as dist
from scenario import steps


def train():
    for _ in steps():
        time.sleep(0.2)
        dist.all_reduce(torch.ones(16))


dist.init_process_group("gloo")
asyncio.run(asyncio.to_thread(train))
