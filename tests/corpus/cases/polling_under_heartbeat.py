# SPDX-License-Identifier: MIT
"""One rank polls for a file for ever, while a heartbeat on another thread and group goes on."""

import threading
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, scratch, steps


def beat(group):
    while True:
        dist.all_reduce(torch.ones(1), group=group)
        time.sleep(0.1)


def await_manifest():
    while not scratch("manifest").exists():
        time.sleep(0.1)


dist.init_process_group("gloo")
threading.Thread(target=beat, args=(dist.new_group(),), daemon=True).start()
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_manifest()
    dist.all_reduce(torch.ones(16))
