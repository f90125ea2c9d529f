# SPDX-License-Identifier: MIT
"""On one rank, a finaliser wants a Python lock that its own thread holds.

After https://github.com/tqdm/tqdm/issues/469
"""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps

bars_lock = threading.Lock()


class Bar:
    def __del__(self):
        forget_bar()


def forget_bar():
    with bars_lock:
        pass


def prune_bars(bars):
    with bars_lock:
        bars.clear()


dist.init_process_group("gloo")
for step in steps():
    prune_bars([Bar()] if step == FAULT_STEP and is_faulty() else [])
    dist.all_reduce(torch.ones(16))
