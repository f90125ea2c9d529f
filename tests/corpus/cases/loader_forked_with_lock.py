# SPDX-License-Identifier: MIT
"""One rank forks its loader worker while a lock is held. The worker's copy is never released."""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps

cache_lock = threading.Lock()


class Images(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from [torch.ones(4)] * FAULT_STEP
        while True:
            yield read_cached_image()


def read_cached_image():
    with cache_lock:
        return torch.ones(4)


def fetch_batch(batches):
    return next(batches)


dist.init_process_group("gloo")
loader = torch.utils.data.DataLoader(Images(), num_workers=1, multiprocessing_context="fork")
with cache_lock if is_faulty() else threading.Lock():
    batches = iter(loader)
for _ in steps():
    dist.all_reduce(fetch_batch(batches))
