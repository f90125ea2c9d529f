# SPDX-License-Identifier: MIT
"""One of a rank's two loader workers stops. SIGSTOP stands in for whatever froze it.

Every other worker of the job is idle, and so looks as stuck.

After https://github.com/pytorch/pytorch/issues/1355
"""

import multiprocessing
import os
import signal

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def fetch_batch(batches):
    return next(batches)


dist.init_process_group("gloo")
clips = torch.utils.data.TensorDataset(torch.ones(1000, 4))
batches = iter(torch.utils.data.DataLoader(clips, num_workers=2, multiprocessing_context="fork"))
for step in steps():
    if step == FAULT_STEP and is_faulty():
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGSTOP)
    dist.all_reduce(*fetch_batch(batches))
