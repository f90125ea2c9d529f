# SPDX-License-Identifier: MIT
"""One rank joins a monitor thread while it holds the lock that the thread needs.

After https://github.com/tqdm/tqdm/pull/1751
"""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps

display_lock = threading.Lock()


def refresh_display():
    with display_lock:
        pass


def close_display():
    monitor = threading.Thread(target=refresh_display, name="monitor")
    with display_lock:
        monitor.start()
        monitor.join()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        close_display()
    dist.all_reduce(torch.ones(16))
