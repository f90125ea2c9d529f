# SPDX-License-Identifier: MIT
"""One rank issues its operations on two groups in the opposite order.

After https://github.com/meta-pytorch/torchrec/pull/4149
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, WORLD_SIZE, is_faulty, steps


def exchange_embeddings():
    dist.all_to_all_single(torch.zeros(WORLD_SIZE), torch.ones(WORLD_SIZE), group=shards)


def average_replicas():
    dist.all_reduce(torch.ones(16), group=replicas)


dist.init_process_group("gloo")
shards, replicas = dist.new_group(), dist.new_group()
for step in steps():
    phases = [exchange_embeddings, average_replicas]
    for phase in reversed(phases) if step == FAULT_STEP and is_faulty() else phases:
        phase()
