# SPDX-License-Identifier: MIT
"""Of two ranks, one stalls in a logging hook. There is no majority, but only one waits for a rank.

After https://github.com/wandb/wandb/issues/7423
"""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def log_histograms():
    threading.Semaphore(0).acquire()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        log_histograms()
    dist.all_reduce(torch.ones(16))
