# SPDX-License-Identifier: MIT
"""One rank exits with status 0. A forked child keeps its sockets open, so nobody gets an error."""

import os
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def mirror_logs():
    while True:
        time.sleep(60)


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        if os.fork() == 0:
            mirror_logs()
        os._exit(0)
    dist.all_reduce(torch.ones(16))
