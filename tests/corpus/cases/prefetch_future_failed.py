# SPDX-License-Identifier: MIT
"""The task that fills one rank's queue fails in a thread pool, where nobody asks for its result."""

import itertools
import queue
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


class Prefetcher:
    def __init__(self):
        self.batches = queue.Queue(2)
        self.filling = ThreadPoolExecutor(1).submit(self.fill)

    def fill(self):
        for index in itertools.count():
            if index == FAULT_STEP and is_faulty():
                raise FileNotFoundError(2, "No such file or directory", "part-3.bin")
            self.batches.put(torch.ones(8))

    def take(self):
        return self.batches.get()


dist.init_process_group("gloo")
prefetcher = Prefetcher()
for _ in steps():
    dist.all_reduce(prefetcher.take())
