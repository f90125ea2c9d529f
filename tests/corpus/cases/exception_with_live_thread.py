# SPDX-License-Identifier: MIT
"""One rank raises an exception, but cannot exit: Python waits for a thread that is no daemon.

That thread keeps waking on every rank, and the culprit's main thread has no frame of the script.

After https://github.com/rwth-i6/sisyphus/pull/172
"""

import threading
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def report_usage():
    while True:
        time.sleep(0.5)


dist.init_process_group("gloo")
threading.Thread(target=report_usage, name="usage").start()
for step in steps():
    if step == FAULT_STEP and is_faulty():
        raise ValueError("the loss is not finite")
    dist.all_reduce(torch.ones(16))
