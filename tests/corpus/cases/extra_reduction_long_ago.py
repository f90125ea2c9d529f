# SPDX-License-Identifier: MIT
"""One rank reduces a number once more than the others. The job hangs 300 collectives later.

Before that, rank 0 reaches a barrier on a line of its own, which does no harm.
"""

import torch
import torch.distributed as dist
from scenario import RANK, is_faulty, signal_ready


def build_cache():
    dist.barrier()


def await_cache():
    dist.barrier()


def count_skipped():
    dist.all_reduce(torch.ones(1))


def average_loss():
    dist.all_reduce(torch.ones(1))


dist.init_process_group("gloo")
build_cache() if RANK == 0 else await_cache()
for step in range(310):
    if step == 10 and is_faulty():
        count_skipped()
    if step == 309:
        signal_ready()
    average_loss()
dist.barrier()
