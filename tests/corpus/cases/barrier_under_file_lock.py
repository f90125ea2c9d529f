# SPDX-License-Identifier: MIT
"""One rank enters a barrier with a file lock that the others need on their way to it.

The only rank inside a collective is the culprit.
"""

import fcntl

import torch.distributed as dist
from scenario import is_faulty, scratch, steps


def lock_index(index):
    fcntl.flock(index, fcntl.LOCK_EX)


def announce_index():
    dist.barrier()


dist.init_process_group("gloo")
with scratch("index.lock").open("w") as index:
    if is_faulty():
        lock_index(index)
    dist.barrier()
    for _ in steps(ready_at=0):
        lock_index(index)
        announce_index()
