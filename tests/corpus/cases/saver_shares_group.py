# SPDX-License-Identifier: MIT
"""A saving thread and the training loop use one group. On one rank the thread gets there first."""

import threading
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, is_faulty, steps


def exchange_plans(staging_s):
    time.sleep(staging_s)
    dist.all_gather([torch.zeros(4) for _ in range(WORLD_SIZE)], torch.zeros(4))


def start_saving():
    threading.Thread(target=exchange_plans, args=(0 if is_faulty() else 1.5,)).start()
    time.sleep(0.5)
    dist.barrier()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP:
        start_saving()
    dist.all_reduce(torch.ones(8))
