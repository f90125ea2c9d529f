# SPDX-License-Identifier: MIT
"""One rank's prefetch thread dies of an exception, and its queue stays empty.

On the innocent ranks that thread is blocked too, on a full queue.

After https://github.com/RolnickLab/ami-data-companion/issues/140
"""

import queue
import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def prefetch(batches):
    made = 0
    while made != FAULT_STEP or not is_faulty():
        batches.put(torch.ones(16))
        made += 1
    raise OSError("cannot unlink shared memory")


def take_batch(batches):
    return batches.get()


dist.init_process_group("gloo")
batches = queue.Queue(maxsize=2)
threading.Thread(target=prefetch, args=[batches], daemon=True).start()
for _ in steps():
    dist.all_reduce(take_batch(batches))
