# SPDX-License-Identifier: MIT
"""One rank gets SIGSTOP inside all_reduce. All stacks are the same, and all have issued it."""

import os
import signal
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def average_gradients():
    dist.all_reduce(torch.ones(16))


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


dist.init_process_group("gloo")
pid = torch.tensor([os.getpid() if is_faulty() else 0])
dist.all_reduce(pid)
for step in steps():
    if step == FAULT_STEP and is_faulty():
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGSTOP]).start()
    while step == FAULT_STEP and not is_faulty() and not is_stopped(pid.item()):
        time.sleep(0.02)
    average_gradients()
