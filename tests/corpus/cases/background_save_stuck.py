# SPDX-License-Identifier: MIT
"""Checkpoints are saved on a thread, with asynchronous operations. One rank's thread stalls.

All main threads wait for a future on the same line, and none is inside a collective.

After https://github.com/google/orbax/issues/392
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def upload_shard():
    threading.Event().wait()


def save(step, group):
    if step == FAULT_STEP and is_faulty():
        upload_shard()
    for work in [dist.all_reduce(torch.ones(1), group=group, async_op=True) for _ in range(3)]:
        work.wait()


dist.init_process_group("gloo")
savers, executor = dist.new_group(), ThreadPoolExecutor(1)
for step in steps():
    saved = executor.submit(save, step, savers)
    dist.all_reduce(torch.ones(16))
    saved.result()
